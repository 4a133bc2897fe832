// Picks a row of the table of microkernels.
#include "native/products/microkernels.h"

#include <span>

#include "mxlite/error.h"

namespace mxlite::native {

const Microkernel& FindMicrokernel(Precision precision) {
  for (const Microkernels table : {Microkernels(ActiveTable<FloatMicrokernels>()),
                                   Microkernels(ActiveTable<IntegerMicrokernels>())}) {
    for (const Microkernel& row : std::span(table.rows, table.count)) {
      if (row.precision == precision && Has(row.needs)) return row;
    }
  }
  throw Error(ErrorKind::kValue, "this CPU has no microkernel for that precision");
}

}  // namespace mxlite::native
