/* Pairs of strings as lines of `text` output, with no Python object for either half.
 *
 * formats/write/text_output.py has the rules. A pair that needs any of them, beyond a tab between
 * the halves, is not plain, and is left to it.
 */
#include "native.h"

#define LONGEST_HEAD (1 + MAX_VARINT_BYTES)

/* Text output turns some lone surrogates into bytes, and refuses the others. */
static bool has_surrogate(const uint8_t *at, size_t size) {
    for (const uint8_t *end = at + size; (at = memchr(at, 0xED, (size_t)(end - at))); at++)
        if (at + 1 < end && at[1] >= 0xA0) return true;
    return false;
}

static inline bool is_plain_key(const uint8_t *key, size_t size, bool ends_line) {
    for (size_t i = 0; i < size; i++) {
        if (key[i] > '\r' && key[i] != 0xED) continue;
        /* A 1 starts one of the sort key's escapes. */
        if (key[i] == 1 || key[i] == '\n' || key[i] == '\r' || (key[i] == '\t' && !ends_line) ||
            (key[i] == 0xED && key[i + 1] >= 0xA0))
            return false;
    }
    return true;
}

static inline bool is_plain_value(const uint8_t *value, size_t size) {
    return !memchr(value, '\n', size) && !memchr(value, '\r', size) && !has_surrogate(value, size);
}

int put_plain_line(Bytes *out, const Bytes *sort_key, Source *values, uint64_t values_size) {
    const uint8_t *key = sort_key->data + 1;
    size_t key_size = sort_key->size - 2, head_size = Py_MIN(values_size, LONGEST_HEAD);
    const uint8_t *start = source_peek(values, head_size);
    if (!start) return -1;
    uint8_t tag = *start;
    if (tag != VALUE_NONE && tag != VALUE_STRING && tag != VALUE_BYTES) return 0;
    uint64_t size = 0;
    Source head = memory_source(start + 1, head_size - 1);
    if (tag != VALUE_NONE && source_varint(&head, &size) < 0) return -1;
    head_size = (size_t)(head.at - start);
    if (!(start = source_peek(values, head_size + size))) return -1;
    if (!is_plain_key(key, key_size, tag == VALUE_NONE) || !is_plain_value(start + head_size, size))
        return 0;

    uint8_t *at = bytes_reserve(out, key_size + size + 2);
    if (!at) return -1;
    memcpy(at, key, key_size);
    at += key_size;
    if (tag != VALUE_NONE) *at++ = '\t';
    memcpy(at, start + head_size, size);
    at[size] = '\n';
    out->size = (size_t)(at + size + 1 - out->data);
    values->at += head_size + size;
    return 1;
}
