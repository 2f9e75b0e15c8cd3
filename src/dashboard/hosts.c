#include "dashboard/hosts.h"

#include <arpa/inet.h>

static bool is_address(int family, struct slice name) {
    char text[INET6_ADDRSTRLEN] = {0};
    struct in6_addr address;
    if (name.length >= sizeof text)
        return false;
    memcpy(text, name.data, name.length);
    return inet_pton(family, text, &address) == 1;
}

static bool is_port(struct slice digits) {
    for (size_t i = 0; i < digits.length; i++) {
        if (digits.data[i] < '0' || digits.data[i] > '9')
            return false;
    }
    return true;
}

static bool is_listed(struct slice name, struct slice names) {
    while (name.length && names.length) {
        struct slice listed = slice_cut(&names, ' ');
        if (listed.length == name.length && strncasecmp(listed.data, name.data, name.length) == 0)
            return true;
    }
    return false;
}

struct slice host_without_port(struct slice header) {
    const char *bracket = memchr(header.data, ']', header.length);
    return bracket ? (struct slice){header.data, (size_t)(bracket + 1 - header.data)} : slice_cut(&header, ':');
}

bool host_is_trusted(struct slice header, struct slice names) {
    if (slice_starts_with(header, SLICE("["))) {
        slice_cut(&header, '[');
        return is_address(AF_INET6, slice_cut(&header, ']')) && !slice_cut(&header, ':').length && is_port(header);
    }
    struct slice name = slice_cut(&header, ':');
    return is_port(header) && (is_address(AF_INET, name) || slice_is(name, "localhost") || is_listed(name, names));
}
