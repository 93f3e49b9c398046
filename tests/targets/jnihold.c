/* Native half of Holders.java and Jumping.java. */
#include <jni.h>
#include <stdlib.h>
#include <string.h>

void *g_shared;

JNIEXPORT void JNICALL Java_Holders_keepGlobally(JNIEnv *env, jclass type, jobject object)
{
    (void)type;
    (*env)->NewGlobalRef(env, object);
}

JNIEXPORT void JNICALL Java_Holders_keepInC(JNIEnv *env, jclass type, jlong address)
{
    (void)env, (void)type;
    g_shared = (void *)address;
}

/* A list of COUNT nodes of 1,000 bytes. */
JNIEXPORT jlong JNICALL Java_Holders_makeList(JNIEnv *env, jclass type, jint count)
{
    (void)env, (void)type;
    void **head = NULL;
    for (void **node; count-- && (node = malloc(1000)); head = node) {
        memset(node, 'n', 1000);
        *node = head;
    }
    return (jlong)head;
}

/* The compiler makes a jump of this. */
JNIEXPORT jlong JNICALL Java_Jumping_allocate(JNIEnv *env, jclass type, jlong size)
{
    (void)env, (void)type;
    return (jlong)malloc((size_t)size);
}
