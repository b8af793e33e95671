/* The netCDF library reads zeros beyond the end of a classic file, and will not say where a
 * variable starts. So we walk the header ourselves, only to learn how long the file must be:
 *
 *     header    = "CDF" version records list(dimension) list(attribute) list(variable)
 *     list(x)   = tag count {x}
 *     dimension = name length
 *     attribute = name type count values
 *     variable  = name count {dimension's number} list(attribute) type size start */
#include "io/formats/netcdf_classic.h"

#include <inttypes.h>
#include <stdlib.h>

enum { TAG = 4, BUFFER = 4096 };

typedef struct {
    shg_reader *reader;
    int64_t at;
    int count_bytes, start_bytes;
    bool bad;
    int64_t dimensions, *lengths;
    int64_t buffered_start, buffered_end;
    unsigned char buffer[BUFFER];
} cursor;

/* A big-endian integer that is not negative; 0 once the header has gone bad. */
static int64_t take(cursor *c, int bytes) {
    if (!c->bad && c->at + bytes > c->buffered_end) {
        c->buffered_start = c->at;
        c->buffered_end = shg_min_i64(c->at + BUFFER, c->reader->size);
        c->bad = c->at + bytes > c->buffered_end ||
                 !shg_reader_fetch(c->reader, c->at, c->buffer, c->buffered_end - c->at);
    }
    uint64_t value = 0;
    for (int i = 0; !c->bad && i < bytes; i++)
        value = value << 8 | c->buffer[c->at++ - c->buffered_start];
    c->bad |= value > (uint64_t)SHG_FILE_MAX_ELEMENTS;
    return c->bad ? 0 : (int64_t)value;
}

/* A count of things in the header, each of which takes a byte at least. */
static int64_t take_count(cursor *c) {
    int64_t count = take(c, c->count_bytes);
    c->bad |= count > c->reader->size - c->at;
    return c->bad ? 0 : count;
}

static int64_t take_list(cursor *c) {
    take(c, TAG);
    return take_count(c);
}

static void skip_values(cursor *c, int64_t size) {
    int64_t count = take_count(c);
    c->at += shg_round_up(count * size, 4);
}

static int64_t take_type_size(cursor *c) {
    static const int sizes[] = {0, 1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8};
    int64_t type = take(c, TAG);
    c->bad |= type == 0 || type >= SHG_LENGTH(sizes);
    return c->bad ? 1 : sizes[type];
}

static void skip_attributes(cursor *c) {
    for (int64_t left = take_list(c); left > 0 && !c->bad; left--) {
        skip_values(c, 1);
        skip_values(c, take_type_size(c));
    }
}

/* Records interleave the variables whose first dimension has length 0, each padded to 4 bytes
 * unless it is the only one. Doubles hold any true length exactly, and a false one cannot wrap. */
static double take_variables(cursor *c, int64_t records) {
    double end = 0, first_record_end = 0, record = 0, unpadded = 0;
    int64_t in_records = 0;
    for (int64_t left = take_list(c); left > 0 && !c->bad; left--) {
        skip_values(c, 1);
        int64_t count = 1;
        bool by_record = false;
        for (int64_t d = 0, ndim = take_count(c); d < ndim && !c->bad; d++) {
            int64_t number = take(c, c->count_bytes);
            c->bad |= number >= c->dimensions || c->lengths[number] > SHG_FILE_MAX_ELEMENTS / count;
            if (c->bad) break;
            by_record |= c->lengths[number] == 0;
            count *= shg_max_i64(c->lengths[number], 1);
        }
        skip_attributes(c);
        int64_t bytes = count * take_type_size(c);
        c->at += c->count_bytes;
        double own_end = (double)(take(c, c->start_bytes) + bytes);
        double *latest = by_record ? &first_record_end : &end;
        if (own_end > *latest) *latest = own_end;
        if (!by_record) continue;
        in_records++;
        unpadded = (double)bytes;
        record += (double)shg_round_up(bytes, 4);
    }
    double last = first_record_end + (double)(records - 1) * (in_records == 1 ? unpadded : record);
    return records > 0 && last > end ? last : end;
}

bool shg_netcdf_check_length(shg_reader *reader) {
    cursor c = {reader, .at = 3};
    int64_t version = take(&c, 1);
    c.count_bytes = version == 5 ? 8 : 4;
    c.start_bytes = version == 1 ? 4 : 8;
    int64_t records = take(&c, c.count_bytes);
    c.dimensions = take_list(&c);
    c.bad |= c.dimensions > reader->size / 8;
    c.lengths = shg_reader_alloc(reader, c.bad ? 0 : c.dimensions * (int64_t)sizeof *c.lengths);
    if (!c.lengths) return false;
    for (int64_t d = 0; d < c.dimensions && !c.bad; d++) {
        skip_values(&c, 1);
        c.lengths[d] = take(&c, c.count_bytes);
    }
    skip_attributes(&c);
    double needed = take_variables(&c, records);
    free(c.lengths);
    if (c.bad) return shg_reader_fail(reader, "its netCDF header is truncated or damaged");
    return needed <= (double)reader->size ||
           shg_reader_fail(reader,
                           "it is truncated: its values end at byte %.0f, and it has %" PRId64,
                           needed, reader->size);
}
