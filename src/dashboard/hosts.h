/* The guard against DNS rebinding, by which a web page has its own name lead to a server on the reader's network. */
#pragma once

#include "base/slice.h"

/* Of a Host header. */
struct slice host_without_port(struct slice header);
/* Whether a Host header holds an IP address, localhost, or one of the space-separated `names`, with any port. */
bool host_is_trusted(struct slice header, struct slice names);
