// `tools/dev run gradle -p java :example:installDebug`
plugins {
    id("com.android.application")
    id("org.jetbrains.kotlin.android")
}

val programs = layout.buildDirectory.dir("programs").get().asFile
val lowerModel by tasks.registering(Exec::class) {
    val model = file("../digits/digits.pt2")
    inputs.file(model)
    outputs.dir(programs)
    commandLine("pumice", "lower", model, "--target", "android", "-o", programs.resolve("digits.pumice"))
}
tasks.preBuild { dependsOn(lowerModel) }

android {
    namespace = "pumice.example"
    compileSdk = 35
    defaultConfig {
        minSdk = 29
        targetSdk = 35
    }
    sourceSets["main"].assets.srcDir(programs)
    // So that the runtime can read the program where it lies in the APK.
    androidResources.noCompress += "pumice"
    compileOptions {
        sourceCompatibility = JavaVersion.VERSION_11
        targetCompatibility = JavaVersion.VERSION_11
    }
    kotlinOptions.jvmTarget = "11"
}

dependencies {
    implementation(project(":"))
}
