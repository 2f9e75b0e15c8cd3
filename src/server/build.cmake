add_executable(ebb-server src/server/main.c)
target_link_libraries(ebb-server ebb-core)
