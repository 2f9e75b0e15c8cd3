#include "tool/trace/csv.h"

#include <ctype.h>

#include "base/number.h"
#include "tool/trace/fields.h"

enum {
    NAME_SIZE = 32
};

/* Headers are matched by their letters and digits alone, so "TTL (ms)" is "ttlms". */
static const struct column_name {
    const char *name;
    enum csv_role role;
} column_names[] = {
    {"key", CSV_KEY},
    {"keys", CSV_KEY},
    {"keyname", CSV_KEY},
    {"cachekey", CSV_KEY},
    {"size", CSV_SIZE},
    {"valuesize", CSV_SIZE},
    {"bytes", CSV_SIZE},
    {"ttl", CSV_TTL},
    {"timetolive", CSV_TTL},
    {"timestamp", CSV_TIME},
    {"time", CSV_TIME},
    {"op", CSV_OPERATION},
    {"operation", CSV_OPERATION},
    {"command", CSV_OPERATION},
};

static const struct {
    const char *name;
    double ms;
} time_units[] = {{"s", 1000}, {"sec", 1000},       {"secs", 1000}, {"seconds", 1000},
                  {"ms", 1},   {"milliseconds", 1}, {"us", 1e-3},   {"ns", 1e-6}};

static const struct {
    const char *name;
    enum trace_action action;
} operations[] = {{"get", TRACE_READ},    {"gets", TRACE_READ},  {"read", TRACE_READ},    {"set", TRACE_WRITE},
                  {"write", TRACE_WRITE}, {"del", TRACE_DELETE}, {"delete", TRACE_DELETE}};

void csv_free(struct csv *csv) {
    text_free(&csv->header);
    text_free(&csv->row);
}

bool csv_is_blank(struct slice line) {
    for (size_t i = 0; i < line.length; i++) {
        if (!isspace((unsigned char)line.data[i]) && !strchr(CSV_DELIMITERS, line.data[i]))
            return false;
    }
    return true;
}

static struct slice field_at(const struct csv *csv, size_t index) {
    if (index >= csv->field_count)
        return SLICE("");
    size_t start = index ? csv->field_ends[index - 1] : 0;
    return field_trim((struct slice){text_slice(&csv->row).data + start, csv->field_ends[index] - start});
}

/* Takes text up to the closing quotation mark, or else the whole line. */
static void take_quoted(struct csv *csv, struct slice *rest) {
    for (;;) {
        size_t length = rest->length;
        struct slice part = slice_cut(rest, '"');
        text_append(&csv->row, part);
        if (part.length == length) {
            text_append(&csv->row, SLICE("\n"));
            return;
        }
        if (!rest->length || rest->data[0] != '"') {
            csv->in_quotes = false;
            return;
        }
        text_append(&csv->row, SLICE("\""));
        slice_cut(rest, '"');
    }
}

static bool skip_opening_quote(struct slice *rest) {
    size_t at = 0;
    while (at < rest->length && rest->data[at] == ' ')
        at++;
    if (at == rest->length || rest->data[at] != '"')
        return false;
    slice_cut(rest, '"');
    return true;
}

/* Starts a row, or goes on with one that is in quotes. False when it has too many fields. */
static bool split(struct csv *csv, struct slice rest) {
    if (!csv->in_quotes)
        csv->row.length = csv->field_count = 0;
    for (;;) {
        csv->in_quotes = csv->in_quotes || skip_opening_quote(&rest);
        if (csv->in_quotes)
            take_quoted(csv, &rest);
        if (csv->in_quotes)
            return true;
        if (csv->field_count == CSV_COLUMNS_MAX)
            return false;
        size_t length = rest.length;
        struct slice part = slice_cut(&rest, csv->delimiter);
        text_append(&csv->row, part);
        csv->field_ends[csv->field_count++] = csv->row.length;
        if (part.length == length)
            return true;
    }
}

/* The known name that the header starts with, if any. `unit` gets the rest. */
static const struct column_name *identify(struct slice header, char unit[NAME_SIZE]) {
    char name[NAME_SIZE] = {0};
    for (size_t i = 0, length = 0; i < header.length && length < NAME_SIZE - 1; i++) {
        if (isalnum((unsigned char)header.data[i]))
            name[length++] = (char)tolower((unsigned char)header.data[i]);
    }
    for (const struct column_name *known = column_names; known < column_names + COUNT_OF(column_names); known++) {
        size_t length = strlen(known->name);
        bool takes_unit = known->role != CSV_KEY && known->role != CSV_OPERATION;
        if (strncmp(name, known->name, length) == 0 && (takes_unit || !name[length])) {
            memcpy(unit, name + length, NAME_SIZE - length);
            return known;
        }
    }
    return NULL;
}

static bool has_key_column(const struct csv *csv) {
    for (size_t i = 0; i < csv->field_count; i++) {
        char unit[NAME_SIZE];
        const struct column_name *known = identify(field_at(csv, i), unit);
        if (known && known->role == CSV_KEY)
            return true;
    }
    return false;
}

bool csv_find_header(struct csv *csv, struct slice line) {
    /* The delimiter that gives the most columns wins. */
    char best = '\0';
    csv->column_count = 0;
    for (const char *delimiter = CSV_DELIMITERS; *delimiter; delimiter++) {
        csv->delimiter = *delimiter;
        if (split(csv, line) && !csv->in_quotes && csv->field_count > csv->column_count && has_key_column(csv)) {
            best = *delimiter;
            csv->column_count = csv->field_count;
        }
        csv->in_quotes = false;
    }
    csv->delimiter = best;
    return best && split(csv, line);
}

static bool read_unit(struct csv_column *column, enum csv_role role, const char *unit) {
    if (!*unit)
        return true;
    if (role == CSV_SIZE)
        return strcmp(unit, "b") == 0 || strcmp(unit, "bytes") == 0;
    for (size_t i = 0; i < COUNT_OF(time_units); i++) {
        if (strcmp(unit, time_units[i].name) == 0)
            column->unit_ms = time_units[i].ms;
    }
    return column->unit_ms != 0;
}

bool csv_read_header(struct csv *csv, struct text *cause) {
    for (size_t i = 0; i < csv->field_count; i++) {
        char unit[NAME_SIZE];
        const struct column_name *known = identify(field_at(csv, i), unit);
        if (!known)
            continue;
        struct csv_column *column = &csv->columns[known->role];
        if (column->is_present)
            return field_fail(cause, "column", field_at(csv, i), "says the same as an earlier one; rename either");
        *column = (struct csv_column){.is_present = true, .index = i};
        if (!read_unit(column, known->role, unit))
            return field_fail(cause, "column", field_at(csv, i),
                              "has an unknown unit; sizes are in bytes, and times in s, ms, us or ns");
    }
    text_append(&csv->header, text_slice(&csv->row));
    return true;
}

static struct slice field_for(const struct csv *csv, enum csv_role role) {
    return csv->columns[role].is_present ? field_at(csv, csv->columns[role].index) : SLICE("");
}

static bool parse_operation(struct slice field, enum trace_action *action, struct text *cause) {
    *action = TRACE_READ;
    for (size_t i = 0; i < COUNT_OF(operations); i++) {
        if (slice_is(field, operations[i].name)) {
            *action = operations[i].action;
            return true;
        }
    }
    return !field.length || field_fail(cause, "operation", field, "is not get, set or del");
}

static bool check_width(const struct csv *csv, struct text *cause) {
    bool fits = true;
    for (size_t i = csv->column_count; i < csv->field_count; i++)
        fits &= !field_at(csv, i).length;
    for (size_t role = 0; role < CSV_ROLE_COUNT; role++)
        fits &= csv->columns[role].index < csv->field_count;
    return fits ||
           text_fail(cause, "the header has %zu fields, but this row has %zu", csv->column_count, csv->field_count);
}

/* A spreadsheet counts days from 1900. Only the first row can tell: a count of seconds passes these values too. */
static bool check_first_time(const struct csv *csv, int64_t time_ms, struct text *cause) {
    const int64_t day_of_2000 = 36526, day_of_2100 = 73051;
    if (csv->rows || csv->columns[CSV_TIME].unit_ms || time_ms < day_of_2000 * 1000 || time_ms > day_of_2100 * 1000)
        return true;
    return field_fail(cause, "time", field_for(csv, CSV_TIME),
                      "may be a spreadsheet's count of days; save it as a date such as 2025-01-31 23:59:59, or name "
                      "the column 'time_s' if it is in seconds");
}

static bool says_total(struct slice field) {
    field.length -= field.length && field.data[field.length - 1] == ':';
    return slice_is(field, "total") || slice_is(field, "totals") || slice_is(field, "grand total") ||
           slice_is(field, "sum");
}

/* No time, size or operation is written so. A key may be, and must then have the sum of the sizes beside it. */
static bool is_row_of_totals(const struct csv *csv) {
    int64_t size_bytes;
    if (!csv->rows || !says_total(field_at(csv, 0)))
        return false;
    for (enum csv_role role = 0; role < CSV_ROLE_COUNT; role++) {
        if (role != CSV_KEY && csv->columns[role].is_present && csv->columns[role].index == 0)
            return true;
    }
    return !field_for(csv, CSV_KEY).length ||
           (csv->rows > 1 && csv->sum_of_sizes && number_parse_size(field_for(csv, CSV_SIZE), &size_bytes) &&
            (uint64_t)size_bytes == csv->sum_of_sizes);
}

bool csv_read_line(struct csv *csv, struct slice line, uint64_t line_number, trace_visitor *visit, void *context,
                   struct text *cause) {
    if (!csv->in_quotes)
        csv->row_line_number = line_number;
    if (!split(csv, line))
        return text_fail(cause, "it has more than %d fields", CSV_COLUMNS_MAX);
    if (csv->in_quotes)
        return csv->row.length <= TRACE_LINE_MAX_BYTES || text_fail(cause, "a quotation mark is not closed in 64 MiB");
    /* The header comes again where files were joined. */
    struct slice row = text_slice(&csv->row);
    if (!field_trim(row).length || (csv->column_count > 1 && slice_equal(row, text_slice(&csv->header))))
        return true;
    if (is_row_of_totals(csv))
        return true;
    struct trace_request request = {.key = field_for(csv, CSV_KEY)};
    if (!check_width(csv, cause) || !parse_operation(field_for(csv, CSV_OPERATION), &request.action, cause) ||
        !field_parse_size(field_for(csv, CSV_SIZE), &request.size_bytes, cause) ||
        !field_parse_ttl(field_for(csv, CSV_TTL), csv->columns[CSV_TTL].unit_ms, &request.ttl_ms, cause) ||
        !field_parse_time(field_for(csv, CSV_TIME), csv->columns[CSV_TIME].unit_ms, csv->delimiter == ';',
                          &request.time_ms, cause) ||
        !check_first_time(csv, request.time_ms, cause))
        return false;
    if (!request.key.length)
        return text_fail(cause, "the key is empty");
    csv->rows++;
    csv->sum_of_sizes += (uint64_t)MAX(request.size_bytes, 0);
    visit(context, &request);
    return true;
}
