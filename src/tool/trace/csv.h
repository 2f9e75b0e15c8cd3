/* Traces in tables, quoted as in RFC 4180. Start from {0}. Private to trace/. */
#pragma once

#include "tool/trace/request.h"

#define CSV_DELIMITERS ",;\t|"

enum {
    CSV_COLUMNS_MAX = 256
};

enum csv_role {
    CSV_KEY,
    CSV_SIZE,
    CSV_TTL,
    CSV_TIME,
    CSV_OPERATION,
    CSV_ROLE_COUNT
};

struct csv {
    char delimiter;
    size_t column_count;
    struct csv_column {
        bool is_present;
        size_t index;
        double unit_ms;
    } columns[CSV_ROLE_COUNT];
    struct text header;          /* its fields, joined */
    uint64_t rows, sum_of_sizes; /* so far */

    /* The row being read: its fields without quotes, one after the other. */
    struct text row;
    size_t field_count, field_ends[CSV_COLUMNS_MAX];
    bool in_quotes;
    uint64_t row_line_number;
};

void csv_free(struct csv *csv);
/* Whether the line has nothing but spaces and delimiters. */
bool csv_is_blank(struct slice line);
/* Whether some delimiter gives the line a column of keys. If so, csv_read_header is next. */
bool csv_find_header(struct csv *csv, struct slice line);
bool csv_read_header(struct csv *csv, struct text *cause);
bool csv_read_line(struct csv *csv, struct slice line, uint64_t line_number, trace_visitor *visit, void *context,
                   struct text *cause);
