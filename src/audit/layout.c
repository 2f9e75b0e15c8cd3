#include "audit/layout.h"

#include "audit/wording.h"
#include "base/duration.h"

struct report_page {
    const struct audit_report *report;
    const struct advice_target *target;
    const struct medium *medium;
    struct text *to;
};

#define TABLE_HEAD(page, ...) (page)->medium->table_head((page)->to, &(struct layout_row){{__VA_ARGS__}, -1})
#define TABLE_ROW(page, bar, ...) (page)->medium->table_row((page)->to, &(struct layout_row){{__VA_ARGS__}, bar})

PRINTF_LIKE(2) static void say(const struct report_page *page, const char *format, ...) {
    struct text words = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&words, format, arguments);
    va_end(arguments);
    page->medium->paragraph(page->to, words.data);
    text_free(&words);
}

/* Returns whether the section has any rows. */
static bool open_section(const struct report_page *page, const char *heading, uint64_t rows) {
    page->medium->heading(page->to, heading);
    if (!rows)
        say(page, "None.");
    return rows != 0;
}

static double fraction(uint64_t part, uint64_t whole) {
    return whole ? (double)part / (double)whole : 0;
}

static void lay_out_summary(const struct report_page *page) {
    const struct audit_report *report = page->report;
    const struct server_facts *server = &report->server;
    const struct key_totals *totals = &report->totals;
    uint64_t lookups = report->traffic.hits + report->traffic.misses;
    bool is_whole = report->db == AUDIT_ALL_DATABASES;
    say(page, "%s, %s%s, at %s. The audit took %s.", wording_name(slice_of(server->name)).text,
        is_whole ? "all databases" : "database ", is_whole ? "" : wording_count((uint64_t)report->db).text,
        wording_time(report->started_unix_ms / SECOND_MS).text, wording_duration(report->duration_ms).text);
    if (page->target->address[0])
        say(page, "Address: %s", page->target->address);
    if (report->within.length)
        say(page, "Only the keys under \"%s\".", wording_group(&report->within).text);
    say(page, "%s in %s; %s without a TTL.", wording_counted(totals->keys, "key").text,
        wording_bytes(totals->bytes).text, wording_share(totals->keys_by_ttl[TTL_NONE], totals->keys).text);
    if (server->policy[0])
        say(page, "Memory: %s, of %s, under %s.", wording_bytes(server->used_bytes).text,
            server->limit_bytes ? wording_bytes(server->limit_bytes).text : "no limit",
            wording_name(slice_of(server->policy)).text);
    if (lookups)
        say(page, "Hit ratio: %s of %s.", wording_share(report->traffic.hits, lookups).text,
            wording_counted(lookups, "lookup").text);
}

static void lay_out_finding(const struct report_page *page, const struct finding *finding) {
    struct layout_fix fixes[FINDING_STEPS + 2];
    struct text examples = {0}, lines[FINDING_STEPS] = {0};
    size_t count = 0;
    for (size_t i = 0; i < FINDING_EXAMPLES && finding->examples[i].length; i++)
        text_printf(&examples, "%s\"%s\"", i ? ", " : "", wording_example(&finding->examples[i]).text);
    if (examples.length)
        fixes[count++] = (struct layout_fix){"Keys such as", examples.data};
    for (size_t i = 0; i < finding->step_count; i++) {
        advice_append_line(&lines[i], &finding->steps[i], page->target);
        fixes[count++] = (struct layout_fix){advice_effect_label(finding->steps[i].effect), lines[i].data};
    }
    if (finding->directive[0])
        fixes[count++] =
            (struct layout_fix){finding->command[0] ? "To keep the setting, add this to the configuration file"
                                                    : "On Ebb, this line of the configuration file would prevent it",
                                finding->directive};
    page->medium->finding(page->to, finding, fixes, count);
    for (size_t i = 0; i < FINDING_STEPS; i++)
        text_free(&lines[i]);
    text_free(&examples);
}

static void lay_out_findings(const struct report_page *page) {
    const struct finding_list *findings = &page->report->findings;
    open_section(page, "Findings", findings->count);
    for (size_t i = 0; i < findings->count; i++)
        lay_out_finding(page, &findings->items[i]);
    if (findings->omitted)
        say(page, "There is no room for %s. Mend these, and audit again.",
            wording_counted(findings->omitted, "more finding").text);
}

static void lay_out_prefixes(const struct report_page *page) {
    const struct audit_report *report = page->report;
    if (!open_section(page, "Prefixes", report->prefix_count))
        return;
    TABLE_HEAD(page, "Prefix", "Keys", "Bytes", "Keys, no TTL", "Bytes, no TTL");
    for (const struct prefix_row *row = report->prefixes; row < report->prefixes + report->prefix_count; row++) {
        const struct key_totals *totals = &row->totals;
        TABLE_ROW(page, fraction(totals->bytes, report->totals.bytes), wording_prefix(&row->prefix).text,
                  wording_count(totals->keys).text, wording_bytes(totals->bytes).text,
                  wording_share(totals->keys_by_ttl[TTL_NONE], totals->keys).text,
                  wording_share(totals->bytes_without_ttl, totals->bytes).text);
    }
    page->medium->table_end(page->to);
    if (!report->prefixes_are_exact)
        say(page, "There were many prefixes, so some of a row's keys may be counted under a shorter one.");
    say(page, "To look inside a prefix, run ebb audit with --prefix.");
}

static void lay_out_ttls(const struct report_page *page) {
    const struct key_totals *totals = &page->report->totals;
    if (!open_section(page, "TTL distribution", totals->keys))
        return;
    TABLE_HEAD(page, "Time left", "Keys", "Share");
    for (enum ttl_band band = 0; band < TTL_BAND_COUNT; band++) {
        uint64_t keys = totals->keys_by_ttl[band];
        TABLE_ROW(page, fraction(keys, totals->keys), wording_band(band), wording_count(keys).text,
                  wording_share(keys, totals->keys).text);
    }
    page->medium->table_end(page->to);
}

static void lay_out_forecast(const struct report_page *page) {
    static const char *const units[FORECAST_SCALE_COUNT] = {"second", "minute", "hour"};
    page->medium->heading(page->to, "Expiry forecast");
    for (size_t scale = 0; scale < FORECAST_SCALE_COUNT; scale++) {
        const uint64_t *counts = page->report->forecast[scale];
        uint64_t sum = 0, most = 0;
        for (size_t i = 0; i < AUDIT_PERIODS; i++) {
            sum += counts[i];
            most = MAX(most, counts[i]);
        }
        if (!sum) {
            say(page, "Next %d %ss: no keys.", AUDIT_PERIODS, units[scale]);
            continue;
        }
        say(page, "Next %d %ss: %s, at most %s in one.", AUDIT_PERIODS, units[scale], wording_counted(sum, "key").text,
            wording_count(most).text);
        page->medium->chart(page->to, counts, most, units[scale]);
    }
}

static void lay_out_batches(const struct report_page *page) {
    const struct audit_report *report = page->report;
    if (!open_section(page, "Seconds in which a large batch falls due", report->batch_count))
        return;
    TABLE_HEAD(page, "Prefix", "Keys", "In", "At");
    for (const struct expiry_batch *batch = report->batches; batch < report->batches + report->batch_count; batch++) {
        int64_t ahead_ms = MAX(batch->unix_s * SECOND_MS - report->started_unix_ms, 0);
        TABLE_ROW(page, -1, wording_prefix(&batch->prefix).text, wording_count(batch->keys).text,
                  wording_duration(ahead_ms).text, wording_time(batch->unix_s).text);
    }
    page->medium->table_end(page->to);
}

static void lay_out_largest(const struct report_page *page) {
    const struct audit_report *report = page->report;
    if (!open_section(page, "Largest keys", report->largest_count))
        return;
    TABLE_HEAD(page, "Key", "Bytes", "Elements", "Type", "Database", "TTL");
    for (const struct large_key *key = report->largest; key < report->largest + report->largest_count; key++)
        TABLE_ROW(page, -1, wording_key(key).text, wording_bytes(key->bytes).text,
                  key->elements < 0 ? "" : wording_count((uint64_t)key->elements).text,
                  wording_name(slice_of(key->type)).text, wording_count(key->db).text,
                  wording_duration(key->ttl_ms).text);
    page->medium->table_end(page->to);
}

static void lay_out_savings(const struct report_page *page) {
    const struct audit_report *report = page->report;
    if (!report->saving_count)
        return;
    page->medium->heading(page->to, "What value-compression would save");
    TABLE_HEAD(page, "Prefix", "Bytes", "Saved", "Share");
    for (const struct saving_row *row = report->savings; row < report->savings + report->saving_count; row++)
        TABLE_ROW(page, -1, wording_prefix(&row->prefix).text, wording_bytes(row->bytes).text,
                  wording_bytes(row->saved_bytes).text, wording_share(row->saved_bytes, row->bytes).text);
    page->medium->table_end(page->to);
}

static void lay_out_events(const struct report_page *page, const char *heading, const struct prefix_row *rows,
                           size_t count) {
    if (!page->report->has_events) {
        page->medium->heading(page->to, heading);
        say(page, "A scan cannot tell. Ebb keeps count.");
        return;
    }
    if (!open_section(page, heading, count))
        return;
    TABLE_HEAD(page, "Prefix", "Times", "Bytes");
    for (const struct prefix_row *row = rows; row < rows + count; row++)
        TABLE_ROW(page, -1, wording_prefix(&row->prefix).text, wording_count(row->totals.keys).text,
                  wording_bytes(row->totals.bytes).text);
    page->medium->table_end(page->to);
}

static void lay_out_hot_list(const struct report_page *page, enum hot_list list) {
    static const char *const headings[HOT_LIST_COUNT] = {"Most read keys", "Most written keys", "Most read prefixes",
                                                         "Most written prefixes"};
    const struct hot_names *hot = &page->report->hot;
    bool has_db = list == HOT_READ_KEYS || list == HOT_WRITTEN_KEYS;
    uint64_t all = list == HOT_READ_KEYS || list == HOT_READ_PREFIXES ? hot->reads : hot->writes;
    if (!hot->counts[list])
        return;
    page->medium->heading(page->to, headings[list]);
    TABLE_HEAD(page, has_db ? "Key" : "Prefix", "Last minute", "Share", has_db ? "Database" : NULL);
    for (const struct hot_name *name = hot->names[list]; name < hot->names[list] + hot->counts[list]; name++)
        TABLE_ROW(page, -1, name->name.length || has_db ? wording_example(&name->name).text : "(other)",
                  wording_count(name->uses).text, wording_share(name->uses, all).text,
                  has_db ? wording_count(name->db).text : NULL);
    page->medium->table_end(page->to);
}

void layout_report(const struct audit_report *report, const struct advice_target *target, const struct medium *medium,
                   struct text *to) {
    const struct report_page *page = &(struct report_page){report, target, medium, to};
    lay_out_summary(page);
    lay_out_findings(page);
    lay_out_prefixes(page);
    lay_out_ttls(page);
    lay_out_forecast(page);
    lay_out_batches(page);
    lay_out_largest(page);
    lay_out_savings(page);
    for (enum hot_list list = 0; list < HOT_LIST_COUNT; list++)
        lay_out_hot_list(page, list);
    lay_out_events(page, "Evicted keys", report->evicted, report->evicted_count);
    lay_out_events(page, "TTLs wiped by a plain SET", report->wiped, report->wiped_count);
}
