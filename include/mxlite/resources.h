// What the system grants this process, which in a container is less than the machine has.
#pragma once

#include <cstdint>

namespace mxlite {

// Lowers PhysicalMemory to `bytes`, and the buffer pool's share with it. Callers hold the GIL.
void LimitMemory(int64_t bytes);

// Says how many processors concurrent callers have to divide. Call it before any kernel runs.
void LimitProcessors(int count);

// Starts OpenMP's workers for a team of `count` around the calling thread. False if the system
// refuses that many, at which OpenMP itself would end the process.
bool GatherOpenMpTeam(int count);

}  // namespace mxlite
