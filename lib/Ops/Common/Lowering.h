// All that a file of operator definitions needs.
#pragma once

#include "Common/Pointwise.h"
#include "Common/Reduction.h"
#include "Common/Shapes.h"
#include "Common/Views.h"
#include "pumice/Ops/Definition.h"
