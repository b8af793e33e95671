/* A bitmap font for printable ASCII, five dots wide. */
#include "plot/canvas.h"

enum { COLUMNS = 5, DOT = 2 };

/* From the space on. Each digit, in base 32, is one row of dots from the top, with the high bit at
 * the left. Seven rows stand on the baseline, and two more may hang below it. */
static const char *const glyphs[] = {
    "",         "4444404",   "AA",      "0AVAVA",    "4FKE5U4",   "PP248JJ",   "8KK8LID",
    "44",       "2488842",   "8422248", "04LEL4",    "044V44",    "00000448",  "000V",
    "0000004",  "11248GG",   "EHHHHHE", "4C4444E",   "EH168GV",   "U11E11U",   "26AIV22",
    "VGGU11U",  "EGGUHHE",   "V122444", "EHHEHHE",   "EHHF11E",   "004004",    "00400448",
    "0248420",  "00V0V",     "0842480", "EH12404",   "EHNLNGE",   "4AHHVHH",   "UHHUHHU",
    "FGGGGGF",  "UHHHHHU",   "VGGUGGV", "VGGUGGG",   "FGGJHHF",   "HHHVHHH",   "E44444E",
    "1111HHE",  "HIKOKIH",   "GGGGGGV", "HRLLHHH",   "HPPLJJH",   "EHHHHHE",   "UHHUGGG",
    "EHHHLID",  "UHHUKIH",   "FGGE11U", "V444444",   "HHHHHHE",   "HHHHAA4",   "HHHLLRH",
    "HHA4AHH",  "HHA4444",   "V1248GV", "E88888E",   "GG84211",   "E22222E",   "4AH",
    "0000000V", "84",        "00E1FHF", "GGUHHHU",   "00FGGGF",   "11FHHHF",   "00EHVGF",
    "78U8888",  "00FHHHF1E", "GGUHHHH", "40C444E",   "20622222C", "GGIKSIH",   "C44444E",
    "00QLLLL",  "00UHHHH",   "00EHHHE", "00UHHHUGG", "00FHHHF11", "00NOGGG",   "00FGE1U",
    "88U8887",  "00HHHHF",   "00HHAA4", "00HHLLA",   "00HA4AH",   "00HHHHF1E", "00V248V",
    "6448446",  "4444444",   "C44244C", "008L2"};
_Static_assert(sizeof glyphs / sizeof glyphs[0] == '~' - ' ' + 1, "a glyph for each character");

static void draw_glyph(plot_canvas *canvas, int x, int y, const char *rows, plot_colour colour) {
    for (; *rows; rows++, y += DOT) {
        int dots = *rows <= '9' ? *rows - '0' : *rows - 'A' + 10;
        for (int column = 0; column < COLUMNS; column++)
            if (dots >> (COLUMNS - 1 - column) & 1)
                plot_fill(canvas, (plot_box){x + column * DOT, y, DOT, DOT}, colour);
    }
}

void plot_text(plot_canvas *canvas, int x, int y, int width, const char *text, plot_colour colour) {
    for (int used = 0; text && *text && used + PLOT_CHAR_WIDTH <= width; text++) {
        int code = (unsigned char)*text;
        if ((code & 0xC0) == 0x80) continue; /* the rest of a UTF-8 sequence */
        if (code < ' ' || code > '~') code = '?';
        draw_glyph(canvas, x + used, y, glyphs[code - ' '], colour);
        used += PLOT_CHAR_WIDTH;
    }
}
