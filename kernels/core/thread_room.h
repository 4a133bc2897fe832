// Finds out whether threads could start, by starting some that do nothing.
#pragma once

namespace mxlite {

// Whether `count` more threads, with stacks of OpenMP's size, can live at once just now.
bool HasRoomForThreads(int count);

}  // namespace mxlite
