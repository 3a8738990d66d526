// All that a kernel is told. launcher.py fills it in, field for field; problem.py and tables.py describe the arrays.
#pragma once

using Size = long long;

struct Job {
    Size tag_count;
    Size width;    // of a padded row of tags
    Size uniform;  // a softmax: one row stands for each matrix
    Size tokens;
    Size ranks;
    Size backward;
    Size count;         // of sequences to run
    const Size* order;  // which, longest first
    char* inexact;     // for each of `order`

    const void* emissions;
    const Size* offsets;
    int* tags;
    const double* weights;
    double* path_scores;
    double* path_losses;
    double* log_likelihood;
    double* log_partition;
    double* entropy;
    void* marginals;
    void* grad_emissions;
    void* confidence;
    double* chunk_probability;
    const int* chunk_roles;  // a ChunkRole per tag

    const double* start;
    const double* end;
    const double* transitions;
    const void* edges;      // rows for the start and the end, in the form that this kernel reads
    const void* from;       // [from, to], likewise
    const void* into;       // [to, from]
    const void* surprises;  // [to, from]
    double start_shift;
    double end_shift;
    double step_shift;
    double floor;
    double moderate;

    char* history;  // what the forward pass leaves for the way back
    Size history_per_token;
    const Size* history_offsets;  // by sequence; null where one team runs all, and reuses the space
    char* scratch;
    Size scratch_per_team;
    double* counts;  // [teams, K + 2, width]: each team's part of the transitions' gradient
};

enum Kernel { kPaths, kPosterior, kExactPaths, kExactPosterior };
