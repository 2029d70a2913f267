/* Files and folders. */
#include "moonfuse/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <libgen.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool fail_to(mf_error *error, const char *verb, const char *path)
{
    return mf_fail(error, "cannot %s %s: %s", verb, path, strerror(errno));
}

static mf_path concatenate(const char *first, const char *second, const char *third)
{
    mf_path path;
    snprintf(path.text, sizeof path.text, "%s%s%s", first, second, third);
    return path;
}

mf_path mf_join_path(const char *folder, const char *name)
{
    const size_t length = strlen(folder);
    return concatenate(folder, length == 0 || folder[length - 1] == '/' ? "" : "/", name);
}

bool mf_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool mf_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool mf_check_inside(const char *folder, const char *path, mf_error *error)
{
    mf_path root, target;
    struct stat status;
    if (!realpath(folder, root.text) || !realpath(path, target.text) || stat(target.text, &status) != 0)
        return fail_to(error, "read", path);
    const mf_path start = mf_join_path(root.text, "");
    if (strncmp(target.text, start.text, strlen(start.text)) != 0)
        return mf_fail(error, "%s is reached by a link that leads out of %s: put a copy in its place", path,
                       folder);
    return S_ISREG(status.st_mode) || mf_fail(error, "%s is not a regular file", path);
}

bool mf_make_folders(const char *path, mf_error *error)
{
    mf_path prefix = concatenate(path, "/", "");
    for (char *slash = strchr(prefix.text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(prefix.text, 0777) != 0 && errno != EEXIST && !mf_is_folder(prefix.text))
            return fail_to(error, "make the folder", path);
        *slash = '/';
    }
    return mf_is_folder(path) || mf_fail(error, "cannot make the folder %s: it is not a folder's name", path);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

bool mf_remove_tree(const char *path, mf_error *error)
{
    enum { OPEN_FOLDERS = 16 };
    return nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT ||
           fail_to(error, "remove", path);
}

static char *read_stream(FILE *stream, size_t *size_bytes)
{
    /* A file's size is a hint: a pipe has none. */
    struct stat status;
    size_t capacity = 4096 + (fstat(fileno(stream), &status) == 0 ? (size_t)status.st_size : 0);
    char *text = NULL;
    for (*size_bytes = 0;; capacity *= 2) {
        char *larger = realloc(text, capacity);
        if (!larger)
            break;
        text = larger;
        *size_bytes += fread(text + *size_bytes, 1, capacity - *size_bytes, stream);
        if (ferror(stream))
            break;
        if (*size_bytes < capacity) {
            text[*size_bytes] = '\0';
            return text;
        }
    }
    free(text);
    return NULL;
}

char *mf_read_file(const char *path, size_t *size_bytes, mf_error *error)
{
    size_t unwanted = 0;
    FILE *stream = fopen(path, "rbe");
    char *text = stream ? read_stream(stream, size_bytes ? size_bytes : &unwanted) : NULL;
    if (!text)
        fail_to(error, "read", path);
    if (stream)
        fclose(stream);
    return text;
}

bool mf_is_link(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
}

bool mf_is_stream(const char *path)
{
    struct stat status, output;
    return stat(path, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode) ||
                                        (mf_is_link(path) && fstat(STDOUT_FILENO, &output) == 0 &&
                                         output.st_dev == status.st_dev && output.st_ino == status.st_ino));
}

/* Where the group cannot be kept, its rights must not pass to another. */
void mf_copy_permissions(const char *from, const char *to)
{
    struct stat status;
    if (stat(from, &status) == 0)
        chmod(to, status.st_mode & (chown(to, (uid_t)-1, status.st_gid) == 0 ? 0777 : 0707));
}

bool mf_begin_file(mf_atomic_file *file, const char *path, mf_error *error)
{
    static atomic_uint serial;
    *file = (mf_atomic_file){.path = concatenate(path, "", "")};
    if (mf_is_stream(path)) /* which renaming would replace instead of writing to it */
        return (file->stream = fopen(path, "abe")) || fail_to(error, "write", path);
    if (mf_is_link(path))
        return mf_fail(error, "cannot write %s: it is a link, which Moonfuse does not write through", path);

    char suffix[64];
    snprintf(suffix, sizeof suffix, ".moonfuse-%ld-%u", (long)getpid(), atomic_fetch_add(&serial, 1));
    file->temporary = concatenate(path, suffix, ".partial");
    unlink(file->temporary.text); /* a killed process may have had this one's number */
    if (!(file->stream = fopen(file->temporary.text, "wbxe")))
        return fail_to(error, "write", path);
    mf_copy_permissions(path, file->temporary.text);
    return true;
}

/* Makes a rename last. Some file systems cannot, and the file is in place either way. */
static void sync_folder_of(mf_path path)
{
    const int folder = open(dirname(path.text), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
}

bool mf_commit_file(mf_atomic_file *file, mf_error *error)
{
    const bool renames = file->temporary.text[0] != '\0';
    const bool done = fflush(file->stream) == 0 && !ferror(file->stream) &&
                      (!renames || (fsync(fileno(file->stream)) == 0 &&
                                    rename(file->temporary.text, file->path.text) == 0));
    if (!done) {
        fail_to(error, "write", file->path.text);
        mf_abandon_file(file);
        return false;
    }
    fclose(file->stream);
    if (renames)
        sync_folder_of(file->path);
    return true;
}

void mf_abandon_file(mf_atomic_file *file)
{
    fclose(file->stream);
    unlink(file->temporary.text);
}

void mf_remove_unfinished_files(const char *folder)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *file; (file = readdir(listing));)
        if (fnmatch("*.moonfuse-[0-9]*-[0-9]*.partial", file->d_name, 0) == 0)
            unlinkat(dirfd(listing), file->d_name, 0);
    closedir(listing);
}

bool mf_write_file(const char *path, const void *data, size_t size_bytes, mf_error *error)
{
    mf_atomic_file file;
    if (!mf_begin_file(&file, path, error))
        return false;
    if (size_bytes > 0)
        fwrite(data, 1, size_bytes, file.stream);
    return mf_commit_file(&file, error);
}

bool mf_copy_file(const char *from, const char *to, mf_error *error)
{
    size_t size_bytes = 0;
    char *data = mf_read_file(from, &size_bytes, error);
    const bool ok = data && mf_write_file(to, data, size_bytes, error);
    free(data);
    return ok;
}

bool mf_make_parents(const char *path, mf_error *error)
{
    mf_path copy = concatenate(path, "", "");
    return mf_make_folders(dirname(copy.text), error);
}
