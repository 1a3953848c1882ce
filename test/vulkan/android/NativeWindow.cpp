#include "NativeWindow.h"

void AHardwareBuffer_describe(const AHardwareBuffer *buffer, AHardwareBuffer_Desc *description) {
  *description = buffer->description;
}
