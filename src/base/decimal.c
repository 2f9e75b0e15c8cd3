#include "base/decimal.h"

#include <stdbool.h>
#include <string.h>

enum {
    FRACTION_BITS = 52,
    EXPONENT_BIAS = 1075,
    FIRST_POWER = -348,
    POWER_STEP = 8,
    /* After scaling, this many of 64 bits are behind the point. */
    POINT_MIN = 32,
    POINT_MAX = 60,
};

/* The leading 64 bits, rounded, of every eighth power of ten. */
static const uint64_t powers[] = {
    0xfa8fd5a0081c0288U, 0xbaaee17fa23ebf76U, 0x8b16fb203055ac76U, 0xcf42894a5dce35eaU, 0x9a6bb0aa55653b2dU,
    0xe61acf033d1a45dfU, 0xab70fe17c79ac6caU, 0xff77b1fcbebcdc4fU, 0xbe5691ef416bd60cU, 0x8dd01fad907ffc3cU,
    0xd3515c2831559a83U, 0x9d71ac8fada6c9b5U, 0xea9c227723ee8bcbU, 0xaecc49914078536dU, 0x823c12795db6ce57U,
    0xc21094364dfb5637U, 0x9096ea6f3848984fU, 0xd77485cb25823ac7U, 0xa086cfcd97bf97f4U, 0xef340a98172aace5U,
    0xb23867fb2a35b28eU, 0x84c8d4dfd2c63f3bU, 0xc5dd44271ad3cdbaU, 0x936b9fcebb25c996U, 0xdbac6c247d62a584U,
    0xa3ab66580d5fdaf6U, 0xf3e2f893dec3f126U, 0xb5b5ada8aaff80b8U, 0x87625f056c7c4a8bU, 0xc9bcff6034c13053U,
    0x964e858c91ba2655U, 0xdff9772470297ebdU, 0xa6dfbd9fb8e5b88fU, 0xf8a95fcf88747d94U, 0xb94470938fa89bcfU,
    0x8a08f0f8bf0f156bU, 0xcdb02555653131b6U, 0x993fe2c6d07b7facU, 0xe45c10c42a2b3b06U, 0xaa242499697392d3U,
    0xfd87b5f28300ca0eU, 0xbce5086492111aebU, 0x8cbccc096f5088ccU, 0xd1b71758e219652cU, 0x9c40000000000000U,
    0xe8d4a51000000000U, 0xad78ebc5ac620000U, 0x813f3978f8940984U, 0xc097ce7bc90715b3U, 0x8f7e32ce7bea5c70U,
    0xd5d238a4abe98068U, 0x9f4f2726179a2245U, 0xed63a231d4c4fb27U, 0xb0de65388cc8ada8U, 0x83c7088e1aab65dbU,
    0xc45d1df942711d9aU, 0x924d692ca61be758U, 0xda01ee641a708deaU, 0xa26da3999aef774aU, 0xf209787bb47d6b85U,
    0xb454e4a179dd1877U, 0x865b86925b9bc5c2U, 0xc83553c5c8965d3dU, 0x952ab45cfa97a0b3U, 0xde469fbd99a05fe3U,
    0xa59bc234db398c25U, 0xf6c69a72a3989f5cU, 0xb7dcbf5354e9beceU, 0x88fcf317f22241e2U, 0xcc20ce9bd35c78a5U,
    0x98165af37b2153dfU, 0xe2a0b5dc971f303aU, 0xa8d9d1535ce3b396U, 0xfb9b7cd9a4a7443cU, 0xbb764c4ca7a44410U,
    0x8bab8eefb6409c1aU, 0xd01fef10a657842cU, 0x9b10a4e5e9913129U, 0xe7109bfba19c0c9dU, 0xac2820d9623bf429U,
    0x80444b5e7aa7cf85U, 0xbf21e44003acdd2dU, 0x8e679c2f5e44ff8fU, 0xd433179d9c8cb841U, 0x9e19db92b4e31ba9U,
    0xeb96bf6ebadf77d9U, 0xaf87023b9bf0ee6bU,
};

/* The value and the midpoints to its two neighbours, each times 2^exponent. */
struct interval {
    uint64_t low, value, high;
    int exponent;
};

static struct interval interval_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint64_t leading_one = UINT64_C(1) << FRACTION_BITS, fraction = bits & (leading_one - 1);
    int biased = (int)(bits >> FRACTION_BITS);
    uint64_t quarters = (biased ? fraction | leading_one : fraction) * 4;
    int shift = __builtin_clzll(quarters + 2);
    /* Below a power of two the neighbour is twice as near. */
    return (struct interval){(quarters - (fraction ? 2 : 1)) << shift, quarters << shift, (quarters + 2) << shift,
                             (biased ? biased : 1) - EXPONENT_BIAS - 2 - shift};
}

/* Where the point is after multiplying by a power of the table. 217706 / 2^16 is log2(10). */
static int point_after(int exponent, int index) {
    return -exponent - 1 - ((FIRST_POWER + index * POWER_STEP) * 217706 >> 16);
}

/* Two powers may fit, and give different digits. The first guess decides, so it is the one that Redis makes. */
static int choose_power(int exponent) {
    int index = ((int)(-(exponent + 87) * 0.30102999566398114) - FIRST_POWER) / POWER_STEP;
    while (point_after(exponent, index) > POINT_MAX)
        index++;
    while (point_after(exponent, index) < POINT_MIN)
        index--;
    return index;
}

static uint64_t multiply(uint64_t first, uint64_t second) {
    return (uint64_t)(((__uint128_t)first * second + (UINT64_C(1) << 63)) >> 64);
}

/* Distances down from the top of the interval. */
struct distances {
    uint64_t to_digits, to_value, to_bottom;
};

/* Lowers the last digit, whose worth is `unit`, while that stays inside the interval and comes nearer to the value. */
static struct decimal move_nearer(struct decimal decimal, struct distances down, uint64_t unit) {
    for (; down.to_digits < down.to_value && down.to_bottom - down.to_digits >= unit; down.to_digits += unit) {
        uint64_t next = down.to_digits + unit;
        if (next >= down.to_value && next - down.to_value >= down.to_value - down.to_digits)
            break;
        decimal.digits--;
    }
    return decimal;
}

/* Cuts the top of the interval to the fewest digits that are still inside it. */
struct decimal decimal_of(double value) {
    struct interval exact = interval_of(value);
    int index = choose_power(exact.exponent), point = point_after(exact.exponent, index);
    /* The products may be off by one, so the interval is narrowed by as much. */
    uint64_t top = multiply(exact.high, powers[index]) - 1, one = UINT64_C(1) << point;
    struct distances down = {top & (one - 1), top - multiply(exact.value, powers[index]),
                             top - multiply(exact.low, powers[index]) - 1};
    struct decimal decimal = {top >> point, -(FIRST_POWER + index * POWER_STEP)};
    uint64_t unit = one;
    while (down.to_digits <= down.to_bottom && down.to_digits + decimal.digits % 10 * unit <= down.to_bottom) {
        down.to_digits += decimal.digits % 10 * unit;
        decimal = (struct decimal){decimal.digits / 10, decimal.exponent + 1};
        unit *= 10;
    }
    for (bool inside = down.to_digits <= down.to_bottom; !inside; inside = down.to_digits < down.to_bottom) {
        decimal = (struct decimal){decimal.digits * 10 + (down.to_digits * 10 >> point), decimal.exponent - 1};
        down = (struct distances){down.to_digits * 10 & (one - 1), down.to_value * 10, down.to_bottom * 10};
    }
    return move_nearer(decimal, down, unit);
}
