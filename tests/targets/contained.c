/*
 * contained MASK PROGRAM...: the last steps of a container runtime. The working directory, which is
 * a mount, becomes the root. The old root goes, and so does each capability that is not in MASK.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc > 2 && syscall(SYS_pivot_root, ".", ".") == 0 && umount2(".", MNT_DETACH) == 0 &&
        chdir("/") == 0) {
        for (int capability = 0; capability < 64; capability++)
            if (!(strtoull(argv[1], NULL, 0) >> capability & 1))
                prctl(PR_CAPBSET_DROP, capability);
        execv(argv[2], argv + 2);
    }
    perror("contained");
    return 9;
}
