/* libFuzzer's side of the targets. `./dev fuzz` runs it, and names the target in MOONFUSE_FUZZ. */
#include <sanitizer/common_interface_defs.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/pool.h"
#include "fuzz/targets.h"
#include "moonfuse/random.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most); /* NOLINT(readability-identifier-naming) */

/* Most readers are Lua, which the compiler cannot instrument. These count the steps from one line to another.
 */
__attribute__((section("__libfuzzer_extra_counters"))) static uint8_t steps[1 << 16];
static unsigned last_line;

static void count_step(lua_State *lua, lua_Debug *frame)
{
    (void)lua;
    steps[(last_line * 331 + (unsigned)frame->currentline) % sizeof steps]++;
    last_line = (unsigned)frame->currentline;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) /* NOLINT(readability-identifier-naming) */
{
    mf_error error;
    watch_lines = count_step;
    last_line = 0;
    if (parse_as(getenv("MOONFUSE_FUZZ"), (const char *)data, size, &error) == BROKE) {
        __sanitizer_report_error_summary(error.message);
        abort();
    }
    return 0;
}

static size_t end_of_value(const uint8_t *data, size_t size, size_t at)
{
    for (int depth = 0, quoted = 0; at < size; at++) {
        quoted ^= data[at] == '"';
        if (!quoted && depth == 0 && strchr(",]}\n\t", data[at]))
            break;
        depth += quoted ? 0 : (data[at] == '[' || data[at] == '{') - (data[at] == ']' || data[at] == '}');
    }
    return at;
}

/* Blind changes seldom leave JSON whole, so half of them put another value in one's place. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size,
                               size_t most, /* NOLINT(readability-identifier-naming) */
                               unsigned seed)
{
    static const char *const values[] = {"null",        "true",        "false",
                                         "0",           "1",           "-1",
                                         "2.5",         "1e300",       "9223372036854775807",
                                         "\"\"",        "\" \"",       "\"1\"",
                                         "[]",          "{}",          "[[]]",
                                         "[null]",      "[0,0]",       "-9223372036854775808",
                                         "[1]",         "[\"\"]",      "[true]",
                                         "[{}]",        "\"%\"",       "{\"a\":1}",
                                         "\"\\u0301\"", "\"\\u0000\"", "[0,4294967296]"};
    const uint64_t choice = mf_mix64(seed);
    size_t start = size ? (choice >> 32) % size : 0;
    while (start < size && !strchr(":[,\t", data[start]))
        start++;
    const char *value = values[(choice >> 8) % MF_LENGTH(values)];
    const size_t end = end_of_value(data, size, ++start), length = strlen(value);
    if (choice % 2 || start > size || size - (end - start) + length > most)
        return LLVMFuzzerMutate(data, size, most);
    memmove(data + start + length, data + end, size - end);
    memcpy(data + start, value, length); /* NOLINT(bugprone-not-null-terminated-result) */
    return size - (end - start) + length;
}
