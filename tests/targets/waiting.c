/* The native methods of Waiting.java. */
#include <jni.h>
#include <unistd.h>

JNIEXPORT void JNICALL Java_Waiting_block(JNIEnv *environment, jclass class)
{
    (void)environment, (void)class;
    while (pause())
        continue;
}

JNIEXPORT void JNICALL Java_Waiting_callBack(JNIEnv *environment, jclass class)
{
    jmethodID method = (*environment)->GetStaticMethodID(environment, class, "calledBack", "()V");
    (*environment)->CallStaticVoidMethod(environment, class, method);
    __asm__ volatile("");
}

JNIEXPORT void JNICALL Java_Waiting_fault(JNIEnv *environment, jclass class)
{
    (void)environment, (void)class;
    __asm__ volatile("movl $0, 8");
}
