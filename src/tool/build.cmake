add_executable(ebb src/tool/main.c)
target_link_libraries(ebb ebb-core)
