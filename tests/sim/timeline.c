#include "tests/sim/feature.h"

typedef struct Version {
    struct Version *older;
    uint64_t commit;
    max_align_t model[];
} Version;

static Version *newest[FEATURES_MAX];

static Version **versions_of(const Feature *feature) {
    size_t index = 0;
    while (features[index] != feature) index++;
    return &newest[index];
}

static Version *version_at(const Feature *feature, uint64_t commit) {
    Version *version = *versions_of(feature);
    while (version->older && version->commit > commit) version = version->older;
    return version;
}

uint64_t timeline_record(const Feature *feature, uint64_t commit) {
    if (!feature->model) return 0;
    Version **last = versions_of(feature);
    if (*last && memcmp((*last)->model, feature->model, feature->model_size) == 0) return (*last)->commit;
    Version *version = world_allocate(sizeof *version + feature->model_size);
    *version = (Version){*last, commit};
    memcpy(version->model, feature->model, feature->model_size);
    *last = version;
    return commit;
}

const void *timeline_model_at(const Feature *feature, uint64_t commit) {
    return version_at(feature, commit)->model;
}

uint64_t timeline_changed_at(const Feature *feature, uint64_t commit) {
    return version_at(feature, commit)->commit;
}

void timeline_show(uint64_t commit) {
    FOR_EACH_FEATURE(feature, model) {
        if (*versions_of(*feature))
            memcpy((*feature)->model, timeline_model_at(*feature, commit), (*feature)->model_size);
    }
}

void timeline_cut(uint64_t commit) {
    timeline_show(commit);
    FOR_EACH_FEATURE(feature, model) {
        if (*versions_of(*feature)) *versions_of(*feature) = version_at(*feature, commit);
    }
}
