cmake_minimum_required(VERSION 3.18)
project(ebb VERSION 0.2.0 LANGUAGES C)

set(EBB_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
option(EBB_TESTS "Build the unit and model tests" OFF)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Assertions stay on in every build, so no configuration defines NDEBUG.
set(CMAKE_C_FLAGS_RELEASE "-O2 -g")
set(CMAKE_C_FLAGS_DEBUG "-O1 -g -fno-omit-frame-pointer -DEBB_DEBUG")
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE ON)
add_compile_options(-Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla)
# GCC clears a struct of over 64 bytes with `rep stos`, which is slow to start, and each command clears one.
if(CMAKE_BUILD_TYPE STREQUAL "Release" AND CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_compile_options(-mmemset-strategy=vector_loop:256:noalign,libcall:-1:noalign)
endif()
add_compile_definitions(_GNU_SOURCE EBB_VERSION="${PROJECT_VERSION}")
add_link_options(-Wl,--as-needed)
if(EBB_SANITIZE)
  add_compile_options(-fsanitize=${EBB_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${EBB_SANITIZE})
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET
  libxxhash libisal liblzf luajit libmicrohttpd hiredis libarchive)

# One archive serves every program: each takes only the objects and libraries that it calls.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(ebb-core STATIC ${sources})
target_include_directories(ebb-core PUBLIC src)
target_link_libraries(ebb-core PUBLIC PkgConfig::LIBRARIES Threads::Threads m)

# Programs, generated sources, tests and installation are declared beside what they build.
file(GLOB parts CONFIGURE_DEPENDS src/*/build.cmake)
file(GLOB later_parts CONFIGURE_DEPENDS bench/build.cmake packaging/build.cmake tests/build.cmake tests/*/build.cmake)
foreach(part IN LISTS parts later_parts)
  include(${part})
endforeach()
