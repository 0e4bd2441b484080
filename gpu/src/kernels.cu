// The kernels that make and check data. After a change, run `tests/nvidia/build --write-ptx`.
//
// They use no header, shared memory or warp primitive, and every parameter is 64 bits wide. So the
// oldest NVRTC compiles them, and the tests' stand-in driver runs this very file as C.

typedef unsigned long long u64;
typedef unsigned int u32;

#ifdef __CUDACC__
#define KERNEL extern "C" __global__ void
#define INLINE static __device__ __forceinline__
#define UNROLLED _Pragma("unroll")
#endif

#define THREAD ((u64)blockIdx.x * blockDim.x + threadIdx.x)
#define FOR_EACH(i, count) for (u64 i = THREAD; i < (count); i += (u64)gridDim.x * blockDim.x)

// One 16-byte access.
typedef struct __align__(16) {
    u64 low, high;
} Pair;

// SplitMix64.
INLINE u64 noise(u64 seed, u64 index) {
    u64 x = seed + index * 0x9e3779b97f4a7c15ull;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ull;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebull;
    return x ^ (x >> 31);
}

// Random words, masked so that they are numbers of a moderate size in the operands' format.
KERNEL fill_operand(Pair *pairs, u64 count, u64 seed, u64 keep, u64 set) {
    FOR_EACH(i, count) {
        Pair pair = {(noise(seed, 2 * i) & keep) | set, (noise(seed, 2 * i + 1) & keep) | set};
        pairs[i] = pair;
    }
}

// One-to-one in the word, so no change to a single word can leave the sum as it was. The shift
// brings the high bits down, where two flipped signs cannot cancel.
INLINE u64 weighed(u64 word, u64 index) {
    word *= 2 * index + 1;
    return (word ^ (word >> 32)) * 0x9e3779b97f4a7c15ull;
}

// Adds to one sum for each thread of a block, since a single one would be a bottleneck.
KERNEL checksum(const Pair *pairs, u64 count, u64 *sums) {
    u64 sum = 0;
#ifdef __CUDACC__
#pragma unroll 4
#endif
    FOR_EACH(i, count) {
        Pair pair = pairs[i];
        sum += weighed(pair.low, 2 * i) + weighed(pair.high, 2 * i + 1);
    }
    atomicAdd(&sums[threadIdx.x], sum);
}

KERNEL flip(u64 *word, u64 bits) {
    if (THREAD == 0) *word ^= bits;
}

INLINE double as_double(u64 bits) {
    union { u64 bits; double value; } both = {bits};
    return both.value;
}

INLINE float as_float(u32 bits) {
    union { u32 bits; float value; } both = {bits};
    return both.value;
}

enum Format { F64, F32, F16, BF16, I32 };

INLINE double element(const void *matrix, u64 index, u64 format) {
    if (format == F64) return ((const double *)matrix)[index];
    if (format == F32) return ((const float *)matrix)[index];
    if (format == I32) return ((const int *)matrix)[index];
    u32 bits = ((const unsigned short *)matrix)[index];
    if (format == BF16) return as_float(bits << 16);
    if ((bits & 0x7c00) == 0x7c00) return as_float(0x7fc00000);
    // Into a float's fields, and then times 2^112 for the difference in bias.
    return (double)as_float((bits & 0x8000) << 16 | (bits & 0x7fff) << 13) * as_double(0x46f0ull << 48);
}

// A tally is how many were wrong, and the complement of the first: its index and then its value.
INLINE void count_wrong(u64 *tally, u64 index, u32 value) {
    atomicAdd(&tally[0], 1ull);
    atomicMax(&tally[1], ~(index << 32 | value));
}

// Holds each element of a square matrix against its place in the transposed one. A NaN is wrong.
KERNEL compare_mirrored(const void *matrix, const void *mirror, u64 side, u64 format, u64 relative,
                        u64 absolute, u64 *tally) {
    FOR_EACH(i, side * side) {
        double own = element(matrix, i, format), other = element(mirror, i % side * side + i / side, format);
        double a = own < 0 ? -own : own, b = other < 0 ? -other : other;
        double bound = as_double(relative) * (a < b ? a : b) + as_double(absolute);
        if (!(own - other <= bound && other - own <= bound)) count_wrong(tally, i, 0);
    }
}

// A collective's known data, as on the host. With a shift, it is a whole number as a float.
INLINE u32 known_word(u64 position, u64 factor, u64 offset, u64 shift) {
    u32 x = (u32)position * 0x9e3779b1u;
    u32 word = ((x ^ (x >> 15)) >> shift) * (u32)factor + (u32)offset;
    union { float value; u32 bits; } both = {(float)word};
    return shift ? both.bits : word;
}

KERNEL fill_words(u32 *words, u64 count, u64 first, u64 factor, u64 offset, u64 shift) {
    FOR_EACH(i, count) words[i] = known_word(first + i, factor, offset, shift);
}

// Leaves every word wrong, so that a collective that moves nothing cannot pass on the last result.
KERNEL check_and_spoil_words(u32 *words, u64 count, u64 first, u64 factor, u64 offset, u64 shift,
                             u64 start, u64 *tally) {
    FOR_EACH(i, count) {
        u32 found = words[i], known = known_word(first + i, factor, offset, shift);
        if (found != known) count_wrong(tally, start + i, found);
        words[i] = ~known;
    }
}

// The word of a memory pattern at this index. With a step of 0 every word is `mask`. With an odd step no two
// words are equal, so an address that reaches another's cell shows. One multiplication keeps up with the memory.
INLINE u64 pattern_word(u64 index, u64 step, u64 mask) {
    u64 x = index * step;
    return x ^ (x >> 32) ^ mask;
}

INLINE Pair pattern_pair(u64 index, u64 step, u64 mask) {
    Pair pair = {pattern_word(2 * index, step, mask), pattern_word(2 * index + 1, step, mask)};
    return pair;
}

// `first` is the number of pairs that the pattern has before these.
KERNEL fill_pattern(Pair *pairs, u64 count, u64 first, u64 step, u64 mask) {
    FOR_EACH(i, count) pairs[i] = pattern_pair(first + i, step, mask);
}

// The tally's index counts blocks of 32 words, which reaches 1 TiB. Its third word gathers the wrong bits.
INLINE void count_wrong_bits(u64 *tally, u64 index, u64 bits) {
    if (bits == 0) return;
    count_wrong(tally, index / 32, 0);
    atomicOr(&tally[2], bits);
}

enum { LOADS_IN_FLIGHT = 4 };

// Reads each word once, holds it against one pattern, and writes the next in its place. A thread loads
// several pairs before it stores any, since the compiler would not move a load past a store.
KERNEL check_and_replace_pattern(Pair *pairs, u64 count, u64 first, u64 step, u64 mask, u64 next_step,
                                 u64 next_mask, u64 *tally) {
    u64 threads = (u64)gridDim.x * blockDim.x;
    for (u64 start = THREAD; start < count; start += LOADS_IN_FLIGHT * threads) {
        Pair found[LOADS_IN_FLIGHT] = {{0, 0}};
        UNROLLED for (int load = 0; load < LOADS_IN_FLIGHT; load++) {
            if (start + load * threads < count) found[load] = pairs[start + load * threads];
        }
        UNROLLED for (int load = 0; load < LOADS_IN_FLIGHT; load++) {
            u64 i = start + load * threads;
            if (i >= count) break;
            pairs[i] = pattern_pair(first + i, next_step, next_mask);
            Pair known = pattern_pair(first + i, step, mask);
            count_wrong_bits(tally, 2 * (first + i), found[load].low ^ known.low);
            count_wrong_bits(tally, 2 * (first + i) + 1, found[load].high ^ known.high);
        }
    }
}

// Keeps its stream busy, and touches no memory.
KERNEL idle(u64 cycles) {
#ifdef __CUDACC__
    for (long long began = clock64(); clock64() - began < cycles;) {}
#else
    (void)cycles;
#endif
}
