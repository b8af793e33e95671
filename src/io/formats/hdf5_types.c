/* HDF5's element types, and its attributes. */
#include "io/reader.h"

#ifdef SHG_WITH_HDF5

#include "io/formats/hdf5.h"

enum { MAX_NUMBER_BYTES = 16 };

static bool number_of(hid_t type, shg_number *number) {
    int64_t bytes = (int64_t)H5Tget_size(type), whole = 1;
    while (whole < bytes && whole < 8) whole *= 2;
    switch (H5Tget_class(type)) {
    case H5T_FLOAT: return shg_number_of('f', shg_max_i64(whole, 4), number);
    case H5T_INTEGER:
        return shg_number_of(H5Tget_sign(type) == H5T_SGN_NONE ? 'u' : 'i', whole, number);
    case H5T_BITFIELD: /* PyTables' bool */ return shg_number_of('b', bytes, number);
    case H5T_ENUM:
        /* h5py's bool */
        if (H5Tget_nmembers(type) == 2 && H5Tget_member_index(type, "FALSE") >= 0 &&
            H5Tget_member_index(type, "TRUE") >= 0 && shg_number_of('b', bytes, number))
            return true;
        return shg_number_of(H5Tget_sign(type) == H5T_SGN_NONE ? 'u' : 'i', bytes, number);
    default: return false;
    }
}

/* The names of a complex type's parts, or null if it is not one. */
static const char *const *part_names(hid_t type) {
    static const char *const names[][2] = {
        {"r", "i"}, {"real", "imag"}, {"re", "im"}, {"Re", "Im"}};
    if (H5Tget_class(type) != H5T_COMPOUND || H5Tget_nmembers(type) != 2) return NULL;
    for (int i = 0; i < SHG_LENGTH(names); i++)
        if (H5Tget_member_index(type, names[i][0]) >= 0 &&
            H5Tget_member_index(type, names[i][1]) >= 0)
            return names[i];
    return NULL;
}

bool shg_hdf5_element(hid_t type, shg_element *element) {
    element->pair = part_names(type) != NULL;
    if (!element->pair) return number_of(type, &element->number);
    hid_t part = H5Tget_member_type(type, 0);
    bool known = number_of(part, &element->number);
    shg_hdf5_release(part);
    return known;
}

static bool number_is_sound(hid_t type) {
    size_t bytes = H5Tget_size(type), bits = 8 * bytes;
    H5T_class_t class = H5Tget_class(type);
    if (bytes == 0 || bytes > MAX_NUMBER_BYTES) return false;
    if (class == H5T_ENUM) {
        hid_t base = H5Tget_super(type);
        bool sound = H5Tget_size(base) == bytes && H5Tget_class(base) == H5T_INTEGER &&
                     number_is_sound(base);
        shg_hdf5_release(base);
        return sound;
    }
    size_t precision = H5Tget_precision(type), offset = (size_t)H5Tget_offset(type);
    if (precision == 0 || offset > bits || precision > bits - offset) return false;
    if (class != H5T_FLOAT) return class == H5T_INTEGER || class == H5T_BITFIELD;
    size_t sign = 0, exponent = 0, exponent_bits = 0, mantissa = 0, mantissa_bits = 0;
    return H5Tget_fields(type, &sign, &exponent, &exponent_bits, &mantissa, &mantissa_bits) >= 0 &&
           sign < bits && exponent_bits > 0 && exponent_bits < 32 && mantissa_bits > 0 &&
           exponent + exponent_bits <= bits && mantissa + mantissa_bits <= bits &&
           2 * precision > bits;
}

bool shg_hdf5_type_is_sound(hid_t type) {
    if (!part_names(type)) return number_is_sound(type);
    size_t bytes = H5Tget_size(type);
    bool sound = bytes <= 4 * MAX_NUMBER_BYTES;
    for (unsigned i = 0; sound && i < 2; i++) {
        hid_t part = H5Tget_member_type(type, i);
        sound = number_is_sound(part) && H5Tget_member_offset(type, i) + H5Tget_size(part) <= bytes;
        shg_hdf5_release(part);
    }
    return sound;
}

hid_t shg_hdf5_memory_type(hid_t type, shg_element element) {
    const hid_t natives[SHG_NUMBER_COUNT] = {
        H5T_NATIVE_UINT8, H5T_NATIVE_INT8,   H5T_NATIVE_INT16,  H5T_NATIVE_INT32,  H5T_NATIVE_INT64,
        H5T_NATIVE_UINT8, H5T_NATIVE_UINT16, H5T_NATIVE_UINT32, H5T_NATIVE_UINT64, H5I_INVALID_HID,
        H5I_INVALID_HID,  H5T_NATIVE_FLOAT,  H5T_NATIVE_DOUBLE};
    const char *const *names = part_names(type);
    if (H5Tget_class(type) == H5T_BITFIELD) return H5Tcopy(H5T_NATIVE_B8);
    if (!names) return H5Tcopy(natives[element.number]);
    size_t bytes = (size_t)shg_element_size(element);
    hid_t pair = H5Tcreate(H5T_COMPOUND, bytes);
    H5Tinsert(pair, names[0], 0, natives[element.number]);
    H5Tinsert(pair, names[1], bytes / 2, natives[element.number]);
    return pair;
}

static bool read_texts(hid_t attribute, hid_t type, int64_t count, shg_attribute *found) {
    bool variable = H5Tis_variable_str(type) > 0;
    size_t size = variable ? sizeof(char *) : H5Tget_size(type);
    char *room[sizeof found->text / 2], *raw = (char *)room;
    if (size == 0 || (size_t)count > sizeof room / size) return false;
    bool read = H5Aread(attribute, type, raw) >= 0, fits = read;
    for (int64_t i = 0; read && i < count; i++) {
        char *text = variable ? room[i] : raw + (size_t)i * size;
        size_t length = !text ? 0 : variable ? strlen(text) : strnlen(text, size);
        while (length > 0 && text[length - 1] == ' ') length--; /* Fortran's padding */
        fits = fits && shg_attribute_add_text(found, text ? text : "", length);
        if (variable) H5free_memory(text);
    }
    return fits;
}

static bool read_numbers(hid_t attribute, hid_t type, int64_t count, shg_attribute *found) {
    if (count > SHG_LENGTH(found->numbers) || !number_is_sound(type)) return false;
    found->count = (int)count;
    found->is_wide = H5Tget_size(type) > (H5Tget_class(type) == H5T_FLOAT ? 4 : 2);
    return H5Aread(attribute, H5T_NATIVE_DOUBLE, found->numbers) >= 0;
}

void shg_hdf5_attribute(const void *object, const char *name, shg_attribute *found) {
    hid_t owner = *(const hid_t *)object;
    shg_attribute_clear(found);
    if (H5Aexists(owner, name) <= 0) return;
    hid_t attribute = H5Aopen(owner, name, H5P_DEFAULT);
    hid_t type = H5Aget_type(attribute), space = H5Aget_space(attribute);
    int64_t count = H5Sget_simple_extent_npoints(space);
    if (count < 0 || (count > 0 && !(H5Tget_class(type) == H5T_STRING ? read_texts : read_numbers)(
                                       attribute, type, count, found)))
        found->count = -1;
    shg_hdf5_release(space);
    shg_hdf5_release(type);
    shg_hdf5_release(attribute);
}

#endif
