#include "data/pretrained/etag.h"

#include <openssl/evp.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SHA1_DIGITS = 40, SHA256_DIGITS = 64, OWN_NAME_BYTES = 16, CHUNK_BYTES = 1 << 15 };

typedef struct {
    char text[2 * EVP_MAX_MD_SIZE + 1];
} digits;

static digits in_hexadecimal(const unsigned char *bytes, size_t count)
{
    digits result = {""};
    for (size_t at = 0; at < count; at++)
        snprintf(result.text + 2 * at, 3, "%02x", bytes[at]);
    return result;
}

static bool is_hash(const char *etag)
{
    const size_t length = strspn(etag, "0123456789abcdefABCDEF");
    return !etag[length] && (length == SHA1_DIGITS || length == SHA256_DIGITS);
}

/* Other ETags need be neither safe in a path nor different for different files. */
const char *mf_blob_name(mf_pool *pool, const char *etag, const char *path)
{
    if (is_hash(etag))
        return etag;
    const char *both = mf_format(pool, "%s %s", path, etag);
    unsigned char hash[EVP_MAX_MD_SIZE] = {0};
    EVP_Digest(both, strlen(both), hash, NULL, EVP_sha256(), NULL);
    return mf_format(pool, "%s", in_hexadecimal(hash, OWN_NAME_BYTES).text);
}

static bool add_file(EVP_MD_CTX *state, int descriptor)
{
    char chunk[CHUNK_BYTES];
    ssize_t got = 0;
    for (off_t at = 0; (got = pread(descriptor, chunk, sizeof chunk, at)) > 0; at += got)
        if (!EVP_DigestUpdate(state, chunk, (size_t)got))
            return false;
    return got == 0;
}

static bool has_hash(int descriptor, const EVP_MD *kind, const char *heading, size_t heading_bytes,
                     const char *wanted)
{
    EVP_MD_CTX *state = EVP_MD_CTX_new();
    unsigned char hash[EVP_MAX_MD_SIZE];
    unsigned hash_bytes = 0;
    const bool ok = state && EVP_DigestInit_ex(state, kind, NULL) &&
                    EVP_DigestUpdate(state, heading, heading_bytes) && add_file(state, descriptor) &&
                    EVP_DigestFinal_ex(state, hash, &hash_bytes);
    EVP_MD_CTX_free(state);
    return ok && strcasecmp(in_hexadecimal(hash, hash_bytes).text, wanted) == 0;
}

bool mf_matches_etag(int descriptor, const char *etag)
{
    if (!is_hash(etag))
        return true;
    if (strlen(etag) == SHA256_DIGITS)
        return has_hash(descriptor, EVP_sha256(), "", 0, etag);
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return false;
    char heading[32]; /* git hashes this and its NUL before a file; some mirrors hash the file alone */
    snprintf(heading, sizeof heading, "blob %jd", (intmax_t)status.st_size);
    return has_hash(descriptor, EVP_sha1(), heading, strlen(heading) + 1, etag) ||
           has_hash(descriptor, EVP_sha1(), "", 0, etag);
}
