#include "net/endpoint.h"

#include <strings.h>

#include "base/number.h"

bool host_is_plain(struct slice host) {
    for (size_t i = 0; i < host.length; i++) {
        if (host.data[i] <= ' ' || host.data[i] > '~' || strchr(",=\"'\\", host.data[i]))
            return false;
    }
    return host.length && host.length < HOST_SIZE;
}

bool endpoint_parse(struct endpoint *to, struct slice host, struct slice port) {
    int64_t number;
    if (!host_is_plain(host) || !number_parse_integer(port, &number) || number < 0 || number > UINT16_MAX)
        return false;
    *to = (struct endpoint){.port = number};
    memcpy(to->host, host.data, host.length);
    return true;
}

bool endpoint_equal(const struct endpoint *first, const struct endpoint *second) {
    return first->port == second->port && strcasecmp(first->host, second->host) == 0;
}
