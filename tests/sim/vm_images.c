/* A seed starts a dozen VMs, and each would parse the whole library again. So a few VMs are started before
 * any seed, and their memory is saved. A seed makes a VM by copying such an image back to the same addresses.
 */
#include "core/core.h"
#include "core/eval/evaluator.h"
#include "core/heap/pages.h"
#include "core/heap/undo.h"
#include "tests/sim/world.h"

enum { IMAGES = 8, EXTENTS_MAX = 256, STACK_BYTES = 64 << 20, SEEDS_FOR_ONE_REAL_START = 8 };

typedef struct {
    void *home;
    Bytes copy;
} Extent;

typedef struct {
    Vm *vm;
    bool is_in_use;
    Extent extents[EXTENTS_MAX];
    size_t extent_count;
} VmImage;

static VmImage images[IMAGES];
static uint64_t allocations_of_a_start;

/* The linker's --wrap sends the engine's calls through these. */
Vm *__real_vm_new(const Host *host, const VmOptions *options);
Vm *__wrap_vm_new(const Host *host, const VmOptions *options);
void __real_vm_free(Vm *vm);
void __wrap_vm_free(Vm *vm);

static void save(VmImage *image, const void *home, size_t size) {
    EXPECT(image->extent_count < EXTENTS_MAX, "raise EXTENTS_MAX");
    image->extents[image->extent_count++] = (Extent){(void *)home, {world_copy(home, size), size}};
}

static void save_run(void *image, Bytes run) {
    save(image, run.data, run.size);
}

static void start_and_save(VmImage *image) {
    /* All that start-up takes from the options is how many addresses the stacks need. */
    VmOptions options = VM_DEFAULT_OPTIONS;
    options.stack_bytes = STACK_BYTES;
    memory_begin_pinning();
    Vm *vm = image->vm = __real_vm_new(&(Host){.environment = &real_environment}, &options);
    allocations_of_a_start = memory_end_pinning(save_run, image);
    save(image, vm->evaluator->stack, 2 * sizeof(Value));
    save(image, vm->evaluator->frames, sizeof(Frame));
    for (size_t i = 0; i < vm->heap->pages.count; i++) {
        const Page *page = vm->heap->pages.items[i];
        if (page && page->stride <= LARGEST_PAGED_CELL) save(image, page, (size_t)(page->end - (char *)page));
    }
}

void vm_images_make(void) {
    /* ASan would not know what a copy revives. */
    for (size_t i = 0; i < IMAGES && !HAS_ADDRESS_SANITIZER; i++) start_and_save(&images[i]);
}

static Vm *restore(VmImage *image, const Host *host, const VmOptions *options) {
    for (const Extent *extent = image->extents; extent < image->extents + image->extent_count; extent++)
        memcpy(extent->home, extent->copy.data, extent->copy.size);
    Vm *vm = image->vm;
    /* A shared library's allocations do not pass through memory.c, so they are not in the image. */
    msgpack_zone *zone = &vm->transaction->zone;
    EXPECT(msgpack_zone_init(zone, zone->chunk_size), "the simulation is out of memory");
    image->is_in_use = true;
    vm->host = *host;
    vm->options = *options;
    if (options->unoptimized) guards_settle(vm);
    return vm;
}

static VmImage *free_image(void) {
    for (VmImage *image = images; image < images + IMAGES; image++)
        if (image->vm && !image->is_in_use) return image;
    return NULL;
}

Vm *__wrap_vm_new(const Host *host, const VmOptions *options) {
    uint64_t *countdown = &world.countdown[FAULT_ALLOCATION];
    bool is_struck = *countdown > 0 && *countdown <= allocations_of_a_start;
    size_t stack_bytes = options->stack_bytes ? options->stack_bytes : options->memory_bytes;
    VmImage *image = free_image();
    /* A real start also draws a new key for the VM's hash tables. */
    bool is_real = world.seed % SEEDS_FOR_ONE_REAL_START == 0 && world.totals.recoveries == 0;
    if (!image || is_struck || is_real || stack_bytes > STACK_BYTES) return __real_vm_new(host, options);
    if (*countdown > 0) *countdown -= allocations_of_a_start;
    return restore(image, host, options);
}

void __wrap_vm_free(Vm *vm) {
    for (VmImage *image = images; image < images + IMAGES; image++) image->is_in_use &= image->vm != vm;
    __real_vm_free(vm);
}

void vm_images_end_process(void) {
    for (VmImage *image = images; image < images + IMAGES; image++) image->is_in_use = false;
}
