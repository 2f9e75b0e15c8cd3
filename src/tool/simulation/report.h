/* A simulation's outcomes, on standard output. */
#pragma once

#include "tool/simulation/simulation.h"

enum report_format {
    REPORT_TABLE,
    REPORT_CSV,
    REPORT_SVG
};

void report_print(const struct simulation *simulation, const struct simulation_plan *plan, enum report_format format);
