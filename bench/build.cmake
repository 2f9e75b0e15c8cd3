file(GLOB load_sources CONFIGURE_DEPENDS bench/load/*.c)
add_executable(ebb-load ${load_sources})
target_link_libraries(ebb-load ebb-core)
