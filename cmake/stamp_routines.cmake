# Run by routines.cmake. Records the headers that the routines are built from, as the SHA-256 of their texts in the
# order of their paths, so that Moonfuse never calls them from code that was compiled with other headers.
list(SORT HEADERS)
set(texts "")
foreach(header IN LISTS HEADERS)
  file(READ "${header}" text)
  string(APPEND texts "${text}")
endforeach()
string(SHA256 stamp "${texts}")
file(WRITE routines_stamp.c "const char mf_routines_stamp[] = \"${stamp}\";\n")
