/* What a report says to a person, and in which order, whatever the medium. Private to audit/. */
#pragma once

#include "audit/advice.h"
#include "audit/report.h"

enum {
    LAYOUT_COLUMNS_MAX = 6
};

/* The first column is a name. The others are figures, and a row may end in a bar. */
struct layout_row {
    const char *cells[LAYOUT_COLUMNS_MAX]; /* as many as are not NULL */
    double bar;                            /* from 0 to 1; negative for none */
};

/* A line to copy, with what it is for above it. */
struct layout_fix {
    const char *label, *line;
};

/* Gets plain text, and escapes it as need be. */
struct medium {
    void (*heading)(struct text *to, const char *words);
    void (*paragraph)(struct text *to, const char *words);
    void (*finding)(struct text *to, const struct finding *finding, const struct layout_fix *fixes, size_t fix_count);
    void (*table_head)(struct text *to, const struct layout_row *titles);
    void (*table_row)(struct text *to, const struct layout_row *row);
    void (*table_end)(struct text *to);
    void (*chart)(struct text *to, const uint64_t counts[AUDIT_PERIODS], uint64_t most, const char *unit);
};

void layout_report(const struct audit_report *report, const struct advice_target *target, const struct medium *medium,
                   struct text *to);
