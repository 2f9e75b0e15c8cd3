/* What INFO and the rules of each server show to be wrong, for an audit from outside. */
#pragma once

#include "audit/finding.h"
#include "tool/nodes.h"

void node_findings_add(struct nodes *nodes, struct finding_list *findings);
