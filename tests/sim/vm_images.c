/* A seed starts a dozen VMs, and each would parse the whole library again. So the memory of the first is
 * saved as it starts, and later ones are made by copying that image back to the same addresses. */
#include "core/core.h"
#include "core/eval/evaluator.h"
#include "core/heap/pages.h"
#include "core/heap/undo.h"
#include "tests/sim/world.h"

enum { IMAGES_MAX = 3, EXTENTS_MAX = 128 };

typedef struct {
    void *home;
    Bytes copy;
} Extent;

typedef struct {
    Vm *vm;
    VmOptions options;
    bool is_in_use;
    Extent extents[EXTENTS_MAX];
    size_t extent_count;
} VmImage;

static VmImage images[IMAGES_MAX];
static size_t image_count;

/* The linker's --wrap sends the engine's calls through these. */
Vm *__real_vm_new(const Host *host, const VmOptions *options);
Vm *__wrap_vm_new(const Host *host, const VmOptions *options);
void __real_vm_free(Vm *vm);
void __wrap_vm_free(Vm *vm);

static void save(VmImage *image, const void *home, size_t size) {
    EXPECT(image->extent_count < EXTENTS_MAX, "raise EXTENTS_MAX");
    image->extents[image->extent_count++] = (Extent){(void *)home, {world_copy(home, size), size}};
}

static Vm *start_and_save(VmImage *image, const Host *host, const VmOptions *options) {
    memory_begin_pinning();
    Vm *vm = __real_vm_new(host, options);
    Bytes allocated = memory_end_pinning();
    *image = (VmImage){.vm = vm, .options = *options, .is_in_use = true};
    save(image, allocated.data, allocated.size);
    save(image, vm->evaluator->stack, 2 * sizeof(Value));
    save(image, vm->evaluator->frames, sizeof(Frame));
    for (size_t i = 0; i < vm->heap->pages.count; i++) {
        const Page *page = vm->heap->pages.items[i];
        if (page && page->stride <= LARGEST_PAGED_CELL) save(image, page, (size_t)(page->end - (char *)page));
    }
    return vm;
}

static Vm *restore(VmImage *image, const Host *host, const VmOptions *options) {
    for (const Extent *extent = image->extents; extent < image->extents + image->extent_count; extent++)
        memcpy(extent->home, extent->copy.data, extent->copy.size);
    /* A shared library's allocations do not pass through memory.c, so they are not in the image. */
    msgpack_zone *zone = &image->vm->transaction->zone;
    EXPECT(msgpack_zone_init(zone, zone->chunk_size), "the simulation is out of memory");
    image->is_in_use = true;
    image->vm->host = *host;
    image->vm->options = *options;
    return image->vm;
}

/* Start-up reads no other options. */
static bool starts_alike(const VmOptions *one, const VmOptions *other) {
    return one->memory_bytes == other->memory_bytes && one->stack_bytes == other->stack_bytes &&
           one->unoptimized == other->unoptimized;
}

Vm *__wrap_vm_new(const Host *host, const VmOptions *options) {
    /* A refusal of memory must be able to strike start-up too. And ASan would not know what a copy revives.
     */
    if (world.countdown[FAULT_ALLOCATION] > 0 || HAS_ADDRESS_SANITIZER) return __real_vm_new(host, options);
    for (VmImage *image = images; image < images + image_count; image++)
        if (!image->is_in_use && starts_alike(&image->options, options)) return restore(image, host, options);
    if (image_count == IMAGES_MAX) return __real_vm_new(host, options);
    return start_and_save(&images[image_count++], host, options);
}

void __wrap_vm_free(Vm *vm) {
    for (VmImage *image = images; image < images + image_count; image++) image->is_in_use &= image->vm != vm;
    __real_vm_free(vm);
}

void vm_images_end_process(void) {
    for (VmImage *image = images; image < images + image_count; image++) image->is_in_use = false;
}
