# Run by routines.cmake. Records the texts of the headers that the routines are built from, in the order of their
# paths, so that Moonfuse never calls the routines from code that was compiled with other headers.
list(SORT HEADERS)
set(source "const char mf_routines_stamp[] =\n")
foreach(header IN LISTS HEADERS)
  file(READ "${header}" digits HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escapes "${digits}")
  string(APPEND source "\"${escapes}\"\n")
endforeach()
file(WRITE routines_stamp.c "${source};\n")
