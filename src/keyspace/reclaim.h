/* The one queue through which large collections and flushed databases are freed, in steps. Private to keyspace/. */
#pragma once

#include "keyspace/index/table.h"
#include "keyspace/keyspace.h"

/* Takes a table that is no database's any more. */
void reclaim_table(struct keyspace *keyspace, struct table *table);
/* Each returns false when there was nothing to free. */
bool reclaim_step(struct keyspace *keyspace);
bool reclaim_pages_step(struct keyspace *keyspace);
bool reclaim_table_step(struct keyspace *keyspace, struct table *table);
