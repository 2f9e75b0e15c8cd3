/*
 *   stream    | nodes | length | last ID | first ID, highest deleted ID, entries added (2) | groups | producers (4) |
 *   node      | its base ID as a string of 16 bytes | a listpack as a string |
 *   listpack  | live | deleted | field count | names | 0 | entries |
 *   entry     | flags | ms, sequence after the base | values, or field count and pairs | how many items these were |
 *   group     | name | last ID | entries read (2) | pending: ID, time, deliveries | consumers | released IDs (5) |
 *   consumer  | name | seen | active (3) | pending IDs |
 *   producers | duration | limit | each with a name, and IIDs with their IDs | IIDs added | duplicates |
 *
 * A number in brackets is the first of RDB_STREAM_1 to 5 that has the part. Each list starts with its length. Pending
 * IDs are 16 bytes, big-endian; other IDs are two lengths.
 */
#pragma once

enum rdb_stream_flag {
    RDB_ENTRY_DELETED = 1 << 0,
    RDB_ENTRY_SHARES_NAMES = 1 << 1
};

enum {
    RDB_STREAM_ID_BYTES = 16
};
