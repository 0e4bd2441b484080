/* Prints OpenBLAS's mean FLOP/s on random square matrices: openblas fp32|fp64 SIZE SECONDS */
#include <cblas.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void multiply(int single, int n, void *a, void *b, void *c) {
    if (single)
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, n, n, n, 1, a, n, b, n, 0, c, n);
    else
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, n, n, n, 1, a, n, b, n, 0, c, n);
}

int main(int argc, char **argv) {
    if (argc != 4) {
        puts(openblas_get_config());
        return 0;
    }
    int single = !strcmp(argv[1], "fp32"), n = atoi(argv[2]);
    size_t elements = (size_t)n * n;
    double *matrices[3];
    for (int m = 0; m < 3; m++) {
        if (!(matrices[m] = aligned_alloc(64, elements * sizeof(double))))
            return 1;
        for (size_t i = 0; i < elements; i++) {
            if (single)
                ((float *)matrices[m])[i] = 2 * drand48() - 1;
            else
                matrices[m][i] = 2 * drand48() - 1;
        }
    }
    multiply(single, n, matrices[0], matrices[1], matrices[2]);
    long products = 0;
    double began = now();
    for (; now() - began < atof(argv[3]); products++)
        multiply(single, n, matrices[0], matrices[1], matrices[2]);
    printf("%f\n", 2.0 * n * elements * products / (now() - began));
    return 0;
}
