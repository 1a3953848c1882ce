// `tools/dev run gradle -p java :assembleRelease` writes java/build/outputs/aar/pumice-release.aar.
plugins {
    id("com.android.library")
    id("org.jetbrains.kotlin.android") apply false
}

android {
    namespace = "pumice.android"
    compileSdk = 35

    defaultConfig {
        // The first release whose 64-bit devices must have Vulkan 1.1.
        minSdk = 29
        consumerProguardFiles("consumer-rules.pro")
        ndk.abiFilters += listOf("arm64-v8a", "x86_64")
        externalNativeBuild.cmake {
            targets += "pumice_jni"
            arguments += listOf(
                "-DCMAKE_BUILD_TYPE=Release",
                "-DPUMICE_BUILD_COMPILER=OFF",
                "-DPUMICE_BUILD_JNI=ON",
                // For flatc, glslc and the headers.
                "-DCMAKE_PREFIX_PATH=${System.getenv("CONDA_PREFIX").orEmpty()}",
            )
        }
    }

    externalNativeBuild.cmake {
        path = file("../CMakeLists.txt")
        version = "3.25.0+"
    }
    sourceSets["main"].java.srcDir("src/android/java")
    compileOptions {
        sourceCompatibility = JavaVersion.VERSION_11
        targetCompatibility = JavaVersion.VERSION_11
    }
}
