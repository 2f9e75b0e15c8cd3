/* How much of the C heap OpenSSL holds, over all threads. */
#pragma once

#include <stddef.h>

/* Call before any other use of OpenSSL in the process; later calls do nothing. */
void tls_heap_start_counting(void);
size_t tls_heap_bytes(void);
