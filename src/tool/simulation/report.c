#include "tool/simulation/report.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum {
    LABEL_SIZE = 24,
    /* The plot, in pixels. */
    WIDTH = 780,
    HEIGHT = 420,
    LEFT = 70,
    RIGHT = 590,
    TOP = 24,
    BOTTOM = 360,
    LABEL_WIDTH = 52,
    GRID_LINES = 5,
};

/* From Paul Tol's palettes. */
static const char *const colours[POLICY_COUNT] = {"#0077bb", "#ee7733", "#009988", "#cc3311", "#33bbee",
                                                  "#ee3377", "#332288", "#999933", "#882255", "#777777"};

/* As maxmemory takes it. */
static const char *limit_label(char to[LABEL_SIZE], int64_t bytes) {
    static const char *const units[] = {"", "kb", "mb", "gb"};
    size_t unit = 0;
    for (; unit + 1 < COUNT_OF(units) && bytes % 1024 == 0; unit++)
        bytes /= 1024;
    snprintf(to, LABEL_SIZE, "%" PRId64 "%s", bytes, units[unit]);
    return to;
}

static double miss_ratio_at(const struct simulation *simulation, size_t policy, size_t limit) {
    struct outcome outcome = simulation_outcome(simulation, policy, limit);
    return outcome_miss_ratio(&outcome);
}

static void print_table(const struct simulation *simulation, const struct simulation_plan *plan) {
    printf("Hit ratio of %" PRIu64 " reads\n\n%10s", simulation_outcome(simulation, 0, 0).reads, "memory");
    for (size_t policy = 0; policy < plan->policy_count; policy++)
        printf("  %s", eviction_policy_names[plan->policies[policy]]);
    putchar('\n');
    for (size_t limit = 0; limit < plan->limit_count; limit++) {
        char label[LABEL_SIZE];
        printf("%10s", limit_label(label, plan->limits_bytes[limit]));
        for (size_t policy = 0; policy < plan->policy_count; policy++) {
            int width = (int)strlen(eviction_policy_names[plan->policies[policy]]);
            printf("  %*.2f%%", width - 1, 100 * (1 - miss_ratio_at(simulation, policy, limit)));
        }
        putchar('\n');
    }
}

static void print_csv(const struct simulation *simulation, const struct simulation_plan *plan) {
    puts("policy,memory_bytes,reads,misses,hit_ratio,miss_ratio,evicted_keys,expired_keys,refused_writes,keys");
    for (size_t i = 0; i < plan->policy_count * plan->limit_count; i++) {
        struct outcome outcome = simulation_outcome(simulation, i / plan->limit_count, i % plan->limit_count);
        double miss_ratio = outcome_miss_ratio(&outcome);
        printf("%s,%" PRId64 ",%" PRIu64 ",%" PRIu64 ",%.6f,%.6f,%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 "\n",
               eviction_policy_names[outcome.policy], outcome.limit_bytes, outcome.reads, outcome.misses,
               1 - miss_ratio, miss_ratio, outcome.evicted_keys, outcome.expired_keys, outcome.refused_writes,
               outcome.keys);
    }
}

static double x_of(const struct simulation_plan *plan, size_t limit) {
    double least = (double)plan->limits_bytes[0], span = log((double)plan->limits_bytes[plan->limit_count - 1] / least);
    return LEFT + (RIGHT - LEFT) * (span > 0 ? log((double)plan->limits_bytes[limit] / least) / span : 0.5);
}

static double y_of(double miss_ratio, double top_ratio) {
    return BOTTOM - (BOTTOM - TOP) * miss_ratio / top_ratio;
}

/* A round miss ratio that no outcome is above. */
static double find_top_ratio(const struct simulation *simulation, const struct simulation_plan *plan) {
    static const double tops[] = {0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 1};
    size_t top = 0;
    for (size_t i = 0; i < plan->policy_count * plan->limit_count; i++) {
        while (top + 1 < COUNT_OF(tops) &&
               miss_ratio_at(simulation, i / plan->limit_count, i % plan->limit_count) > tops[top])
            top++;
    }
    return tops[top];
}

static void print_axes(const struct simulation_plan *plan, double top_ratio) {
    for (int line = 0; line <= GRID_LINES; line++) {
        double ratio = top_ratio * line / GRID_LINES, y = y_of(ratio, top_ratio);
        printf("<path d=\"M%d %.1fH%d\" stroke=\"#ddd\"/><text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%g%%</text>\n",
               LEFT, y, RIGHT, LEFT - 8, y + 4, ratio * 100);
    }
    double free_x = 0;
    for (size_t limit = 0; limit < plan->limit_count; limit++) {
        char label[LABEL_SIZE];
        if (x_of(plan, limit) < free_x)
            continue;
        printf("<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%s</text>\n", x_of(plan, limit), BOTTOM + 20,
               limit_label(label, plan->limits_bytes[limit]));
        free_x = x_of(plan, limit) + LABEL_WIDTH;
    }
    printf("<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">Memory</text>\n", (LEFT + RIGHT) / 2, BOTTOM + 44);
    printf("<text transform=\"translate(18 %d) rotate(-90)\" text-anchor=\"middle\">Miss ratio</text>\n",
           (TOP + BOTTOM) / 2);
}

static void print_curve(const struct simulation *simulation, const struct simulation_plan *plan, size_t policy,
                        double top_ratio) {
    printf("<g fill=\"%s\">\n<polyline fill=\"none\" stroke=\"%s\" stroke-width=\"2\" points=\"", colours[policy],
           colours[policy]);
    for (size_t limit = 0; limit < plan->limit_count; limit++)
        printf("%.1f,%.1f ", x_of(plan, limit), y_of(miss_ratio_at(simulation, policy, limit), top_ratio));
    puts("\"/>");
    for (size_t limit = 0; limit < plan->limit_count; limit++) {
        double miss_ratio = miss_ratio_at(simulation, policy, limit);
        printf("<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3.5\"><title>%.2f%%</title></circle>\n", x_of(plan, limit),
               y_of(miss_ratio, top_ratio), 100 * miss_ratio);
    }
    int y = TOP + 22 * (int)policy;
    printf("<rect x=\"%d\" y=\"%d\" width=\"16\" height=\"4\"/><text x=\"%d\" y=\"%d\" fill=\"#222\">%s</text>\n</g>\n",
           RIGHT + 24, y, RIGHT + 48, y + 6, eviction_policy_names[plan->policies[policy]]);
}

static void print_svg(const struct simulation *simulation, const struct simulation_plan *plan) {
    printf("<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %d\" width=\"%d\" height=\"%d\" "
           "font-family=\"sans-serif\" font-size=\"13\" fill=\"#222\" role=\"img\">\n"
           "<title>Miss ratio by memory and eviction policy</title>\n"
           "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
           WIDTH, HEIGHT, WIDTH, HEIGHT);
    double top_ratio = find_top_ratio(simulation, plan);
    print_axes(plan, top_ratio);
    for (size_t policy = 0; policy < plan->policy_count; policy++)
        print_curve(simulation, plan, policy, top_ratio);
    puts("</svg>");
}

void report_print(const struct simulation *simulation, const struct simulation_plan *plan, enum report_format format) {
    if (format == REPORT_TABLE)
        print_table(simulation, plan);
    else if (format == REPORT_CSV)
        print_csv(simulation, plan);
    else
        print_svg(simulation, plan);
}
