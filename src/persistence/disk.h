/* The disk thread serves the network too. */
#pragma once

#include "net/disk.h"
