/* Where Moonfuse's own files are. */
#ifndef MF_BACKEND_TOOLCHAIN_HOME_H
#define MF_BACKEND_TOOLCHAIN_HOME_H

/* An environment variable, unless it is unset or blank. */
const char *mf_setting(const char *name, const char *otherwise);

/* The folder that holds graphs/ and runtime/: $MOONFUSE_HOME, or else the installed one, or else the one that
 * Moonfuse was built from. */
const char *mf_home(void);

/* Likewise that of the command and the libraries, which $MOONFUSE_BUILD may name. */
const char *mf_program_folder(void);

/* The file that this code was loaded from, which is libmoonfuse.so. */
const char *mf_library_file(void);

#endif
