# Not among the default targets of a release build, where it is made for long runs.
file(GLOB simulation_sources CONFIGURE_DEPENDS tests/simulation/*.c)
add_executable(ebb-simulation ${simulation_sources})
target_link_libraries(ebb-simulation ebb-core)
# machine.c answers these in place of the system.
foreach(call clock_gettime getentropy pthread_create write writev fsync fdatasync sync_file_range)
  target_link_options(ebb-simulation PRIVATE -Wl,--wrap=${call})
endforeach()

if(NOT EBB_TESTS)
  set_target_properties(ebb-simulation PROPERTIES EXCLUDE_FROM_ALL ON)
elseif(EBB_SANITIZE)
  add_test(NAME simulation COMMAND ebb-simulation --seed 2)
else()
  # Counted in steps, so that every machine runs the same seeds.
  add_test(NAME simulation COMMAND ebb-simulation --steps 2400000)
endif()
