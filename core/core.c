#include "core/lib/libraries.h"

#define X(name) &name##_library,
const Library *const libraries[] = {LIBRARIES(X) NULL};
#undef X
