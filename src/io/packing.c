/* The attributes by which netCDF's CF conventions pack and mask an array, and name its units. */
#include <math.h>
#include <stdlib.h>

#include "io/reader.h"

void shg_attribute_clear(shg_attribute *attribute) {
    attribute->count = 0;
    attribute->used = 0;
    attribute->is_text = attribute->is_wide = false;
}

bool shg_attribute_add_text(shg_attribute *attribute, const char *text, size_t length) {
    if (length >= sizeof attribute->text - attribute->used) return false;
    memcpy(attribute->text + attribute->used, text, length);
    attribute->used += length;
    attribute->text[attribute->used++] = 0;
    attribute->count++;
    return attribute->is_text = true;
}

/* Some writers store a number as text. */
static bool has_numbers(shg_attribute *attribute) {
    if (attribute->count == 1 && attribute->is_text) {
        char *end = NULL;
        attribute->numbers[0] = strtod(attribute->text, &end);
        attribute->is_text = end == attribute->text || end[strspn(end, " fFsS")];
    }
    return attribute->count > 0 && !attribute->is_text;
}

static bool is_signed(shg_number number) {
    return number >= SHG_NUMBER_I8 && number <= SHG_NUMBER_I64;
}

static bool is_unsigned(shg_number number) {
    return number >= SHG_NUMBER_U8 && number <= SHG_NUMBER_U64;
}

void shg_packing_add_missing(shg_packing *packing, shg_element stored, double value) {
    /* A double attribute of 1e20 marks the float32 cells that are nearest to it. */
    if (stored.number == SHG_NUMBER_F32) value = (float)value;
    double wrap = ldexp(1, 8 * (int)shg_element_size(stored));
    if (packing->flip_sign && is_signed(stored.number) && value < 0) value += wrap;
    if (packing->flip_sign && is_unsigned(stored.number) && value >= wrap / 2) value -= wrap;
    if (!isnan(value) && packing->missing_count < SHG_LENGTH(packing->missing))
        packing->missing[packing->missing_count++] = value;
}

/* As in xarray: float32 if that holds the stored integers, and the scale is no finer. */
static shg_dtype unpacked_dtype(shg_element stored, bool wide_scale) {
    bool narrow = stored.number == SHG_NUMBER_F32 || shg_element_size(stored) <= 2;
    return narrow && !wide_scale ? SHG_F32 : SHG_F64;
}

bool shg_array_take_attributes(shg_reader *reader, shg_array *array, shg_attribute_getter *get,
                               const void *object) {
    static const char *const factors[] = {"scale_factor", "add_offset"};
    static const char *const markers[] = {"_FillValue", "missing_value"};
    shg_attribute found;
    get(object, "units", &found);
    if (found.count == 1 && found.is_text && *found.text &&
        !(array->info.units = shg_reader_copy_text(reader, found.text)))
        return false;
    if (array->info.problem) return true;

    shg_packing *packing = &array->packing;
    shg_element stored = array->element;
    get(object, "_Unsigned", &found);
    if (found.count == 1 && found.is_text)
        packing->flip_sign =
            strcasecmp(found.text, "true") == 0
                ? is_signed(stored.number)
                : strcasecmp(found.text, "false") == 0 && is_unsigned(stored.number);
    double values[] = {1, 0};
    bool wide = false;
    for (int i = 0; i < SHG_LENGTH(factors); i++) {
        get(object, factors[i], &found);
        if (found.count == 0) continue;
        if (!has_numbers(&found) || found.count > 1 || !isfinite(found.numbers[0]) || stored.pair)
            return shg_array_refuse(reader, array, "its %s is not one number for real values",
                                    factors[i]);
        values[i] = found.numbers[0];
        wide |= found.is_wide;
    }
    packing->scale = values[0];
    packing->offset = values[1];
    packing->scaled = packing->scale != 1 || packing->offset != 0;
    for (int i = 0; i < SHG_LENGTH(markers) && !stored.pair; i++) {
        get(object, markers[i], &found);
        if (found.count < 0 || found.count > SHG_LENGTH(packing->missing) - packing->missing_count)
            return shg_array_refuse(reader, array, "its %s is not a few numbers", markers[i]);
        for (int j = 0; has_numbers(&found) && j < found.count; j++)
            shg_packing_add_missing(packing, stored, found.numbers[j]);
    }
    if (shg_packing_changes_values(packing))
        array->info.dtype = unpacked_dtype(stored, packing->scaled && wide);
    return true;
}
