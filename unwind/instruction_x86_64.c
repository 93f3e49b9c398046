#include "unwind/instruction_x86_64.h"

#include <string.h>

/*
 * What follows each opcode, sixteen to a line:
 *   .  nothing     b  8-bit immediate    z  32-bit, or 16 after 0x66    w  16-bit
 *   m  ModRM       B  ModRM and b        Z  ModRM and z                 v  z, or 64 with REX.W
 *   a  an address  t  ModRM, and b or z for `test`      p  a prefix     x  invalid, or an escape
 */
static const char one_byte_forms[] = "mmmmbzxxmmmmbzxx"
                                     "mmmmbzxxmmmmbzxx"
                                     "mmmmbzpxmmmmbzpx"
                                     "mmmmbzpxmmmmbzpx"
                                     "pppppppppppppppp"
                                     "................"
                                     "xxxmppppzZbB...."
                                     "bbbbbbbbbbbbbbbb"
                                     "BZxBmmmmmmmmmmmm"
                                     "..........x....."
                                     "aaaa....bz......"
                                     "bbbbbbbbvvvvvvvv"
                                     "BBw.xxBZx.w..bx."
                                     "mmmmxxx.mmmmmmmm"
                                     "bbbbbbbbzzxb...."
                                     "p.pp..tt......mm";

static const char two_byte_forms[] = "mmmmx.....x.xm.x"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmxxxxmmmmmmmm"
                                     "......x.xxxxxxxx"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "BBBBmmm.mmxxmmmm"
                                     "zzzzzzzzzzzzzzzz"
                                     "mmmmmmmmmmmmmmmm"
                                     "...mBmxx...mBmmm"
                                     "mmmmmmmmmmBmmmmm"
                                     "mmBmBBBm........"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm";

enum { MAX_LENGTH = 15, REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8 };

struct decoder {
    const struct memory *memory;
    uint64_t address;
    unsigned length, rex;
    bool short_operands, failed;
};

/* The next SIZE bytes as a signed number. */
static int64_t take(struct decoder *decoder, unsigned size)
{
    uint64_t value = 0;
    decoder->failed |=
        decoder->length + size > MAX_LENGTH ||
        !memory_read(decoder->memory, decoder->address + decoder->length, size, &value);
    decoder->length += size;
    unsigned unused = 64 - 8 * size;
    return decoder->failed ? 0 : (int64_t)(value << unused) >> unused;
}

static unsigned take_byte(struct decoder *decoder)
{
    return (uint8_t)take(decoder, 1);
}

static int extend(const struct decoder *decoder, unsigned field, unsigned rex_bit)
{
    return (int)((field & 7) | (decoder->rex & rex_bit ? 8 : 0));
}

static void take_modrm(struct decoder *decoder, struct instruction *out)
{
    unsigned modrm = take_byte(decoder), mode = modrm >> 6, base = modrm & 7;
    out->reg = extend(decoder, modrm >> 3, REX_R);
    if (mode == 3) {
        out->rm = extend(decoder, base, REX_B);
        return;
    }
    bool indexed = false;
    out->rip_relative = mode == 0 && base == 5;
    if (base == 4) {
        unsigned sib = take_byte(decoder);
        indexed = extend(decoder, sib >> 3, REX_X) != 4;
        base = sib & 7;
    }
    bool absolute = mode == 0 && base == 5;
    if (mode || absolute)
        out->displacement = take(decoder, mode == 1 ? 1 : 4);
    if (!absolute && !indexed)
        out->base = extend(decoder, base, REX_B);
}

/* Reads what follows an escape or a VEX or EVEX prefix, and returns the operands' form. */
static char take_escaped_opcode(struct decoder *decoder, unsigned escape, struct instruction *out)
{
    unsigned map = 1, byte = take_byte(decoder);
    out->opcode = OPCODE_OTHER;
    if (escape == 0x0f && byte != 0x38 && byte != 0x3a) {
        out->opcode = OPCODE_TWO_BYTE + byte;
        return two_byte_forms[byte];
    }
    if (escape == 0x0f)
        map = byte == 0x38 ? 2 : 3;
    else if (escape != 0xc5)
        map = byte & 7;
    if (escape == 0xc4 || escape == 0x62)
        take(decoder, escape == 0xc4 ? 1 : 2);
    byte = take_byte(decoder);
    if (map == 1 && two_byte_forms[byte] != 'x')
        return two_byte_forms[byte];
    return map == 3 ? 'B' : 'm';
}

static char take_opcode(struct decoder *decoder, struct instruction *out)
{
    unsigned byte;
    while (one_byte_forms[byte = take_byte(decoder)] == 'p') {
        decoder->rex = (byte & 0xf0) == 0x40 ? byte : 0;
        decoder->short_operands |= byte == 0x66;
    }
    if (byte == 0x0f || byte == 0xc4 || byte == 0xc5 || byte == 0x62)
        return take_escaped_opcode(decoder, byte, out);
    out->opcode = byte;
    out->reg = extend(decoder, byte, REX_B);
    return one_byte_forms[byte];
}

bool instruction_decode(const struct memory *memory, uint64_t address, struct instruction *out)
{
    struct decoder decoder = {.memory = memory, .address = address};
    *out = (struct instruction){.rm = OPERAND_NONE, .base = OPERAND_NONE};
    char form = take_opcode(&decoder, out);
    if (strchr("mBZt", form))
        take_modrm(&decoder, out);
    if (form == 't' && (out->reg & 7) < 2)
        form = out->opcode & 1 ? 'z' : 'b';

    bool wide = decoder.rex & REX_W;
    if (form == 'b' || form == 'B')
        out->immediate = take(&decoder, 1);
    else if (form == 'a' || (form == 'v' && wide))
        out->immediate = take(&decoder, 8);
    else if (strchr("wzZv", form))
        out->immediate = take(&decoder, form == 'w' || (decoder.short_operands && !wide) ? 2 : 4);
    out->length = decoder.length;
    return !decoder.failed && form != 'x';
}
