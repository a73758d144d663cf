/* A growing string of bytes, and ways to read and compare such strings a word at a time. */
#pragma once

/* Room is kept beyond the end, so that two words may be read at any byte. */
#define PADDING 16
#define MAX_VARINT_BYTES 10

typedef __uint128_t TwoWords;

typedef struct {
    uint8_t *data;
    size_t size, capacity;
} Bytes;

int bytes_grow(Bytes *bytes, size_t more);
void bytes_free(Bytes *bytes);
/* Ask for huge pages, which spare a large block most of its page faults and TLB misses. */
void prefer_huge_pages(void *block, size_t size);

/* Make room for `more` bytes, and give the place where they go. */
static inline uint8_t *bytes_reserve(Bytes *bytes, size_t more) {
    if (bytes->size + more + PADDING > bytes->capacity && bytes_grow(bytes, more) < 0) return NULL;
    return bytes->data + bytes->size;
}

static inline int bytes_put(Bytes *bytes, const void *data, size_t size) {
    uint8_t *at = bytes_reserve(bytes, size);
    if (!at) return -1;
    if (size) memcpy(at, data, size);
    bytes->size += size;
    return 0;
}

static inline int bytes_put_byte(Bytes *bytes, uint8_t byte) { return bytes_put(bytes, &byte, 1); }

static inline int bytes_put_big_endian(Bytes *bytes, uint64_t number, size_t size) {
    number = __builtin_bswap64(number << (64 - 8 * size));
    return bytes_put(bytes, &number, size);
}

static inline uint8_t *write_varint(uint8_t *at, uint64_t number) {
    for (; number >= 128; number >>= 7) *at++ = (uint8_t)(number | 128);
    *at++ = (uint8_t)number;
    return at;
}

static inline int bytes_put_varint(Bytes *bytes, uint64_t number) {
    uint8_t *at = bytes_reserve(bytes, MAX_VARINT_BYTES);
    if (!at) return -1;
    bytes->size = (size_t)(write_varint(at, number) - bytes->data);
    return 0;
}

static inline void bytes_invert_from(Bytes *bytes, size_t start) {
    for (size_t i = start; i < bytes->size; i++) bytes->data[i] ^= 0xFF;
}

#define EACH_BYTE(byte) (0x0101010101010101u * (byte))

static inline bool has_byte_below_two(uint64_t word) {
    return (word - EACH_BYTE(2)) & ~word & EACH_BYTE(0x80);
}

static inline uint64_t load_word(const uint8_t *at) {
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

static inline TwoWords load_two_words(const uint8_t *at) {
    return (TwoWords)load_word(at + 8) << 64 | load_word(at);
}

/* Keeps the first `size` bytes. It is looked up, since a branch on a key's size is mispredicted. */
static inline TwoWords mask_of(size_t size) {
    static const uint64_t ones_then_zeros[4] = {UINT64_MAX, UINT64_MAX};
    return load_two_words((const uint8_t *)ones_then_zeros + 16 - Py_MIN(size, 16));
}

/* Up to 16 of `size` padded bytes, filled out with zeros. */
static inline TwoWords load_start(const uint8_t *at, size_t size) {
    return load_two_words(at) & mask_of(size);
}

/* The first 8 of those, as a number that compares as the bytes do. */
static inline uint64_t sorting_word(const uint8_t *at, size_t size) {
    return __builtin_bswap64((uint64_t)load_start(at, size));
}

/* Whether two padded strings of one size (at least 1) are equal. */
static inline bool same_padded(const uint8_t *left, const uint8_t *right, size_t size) {
    for (; size > 16; left += 16, right += 16, size -= 16)
        if (load_two_words(left) != load_two_words(right)) return false;
    return load_start(left, size) == load_start(right, size);
}

static inline int compare_bytes(const uint8_t *left, size_t left_size, const uint8_t *right,
                                size_t right_size) {
    int order = memcmp(left, right, Py_MIN(left_size, right_size));
    return order ? order : (left_size > right_size) - (left_size < right_size);
}
