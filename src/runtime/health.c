#include "runtime/health.h"

#include "base/metric.h"

void health_add_findings(struct instance *instance, struct finding_list *findings) {
    findings->adds_live = true;
    CHAIN_EACH (link, &instance->services) {
        struct service *service = service_of(link);
        if (service->add_findings)
            service->add_findings(service, findings);
    }
    findings->adds_live = false;
}

const char *health_why_not_ready(struct instance *instance) {
    const char *reason = metrics_read(instance->metrics, "loading") != 0 ? "loading" : NULL;
    CHAIN_EACH (link, &instance->services) {
        struct service *service = service_of(link);
        if (!reason && service->why_not_ready)
            reason = service->why_not_ready(service);
    }
    return reason;
}

void health_open_table(struct json *json, const char *title, const char *const *columns) {
    json_open(json, NULL, '{');
    json_string(json, "title", title);
    json_open(json, "columns", '[');
    for (; *columns; columns++)
        json_string(json, NULL, *columns);
    json_close(json, ']');
    json_open(json, "rows", '[');
}

void health_add_row(struct json *json, const char *const *cells, size_t count) {
    json_open(json, NULL, '[');
    for (size_t i = 0; i < count; i++)
        json_string(json, NULL, cells[i]);
    json_close(json, ']');
}

void health_close_table(struct json *json) {
    json_close(json, ']');
    json_close(json, '}');
}
