package pumice.example

import android.app.Activity
import android.os.Bundle
import android.view.Gravity
import android.widget.TextView
import kotlin.concurrent.thread
import pumice.PumiceException
import pumice.android.Assets

class DigitActivity : Activity() {
    override fun onCreate(savedInstanceState: Bundle?) {
        super.onCreate(savedInstanceState)
        val view = TextView(this).apply { gravity = Gravity.CENTER }
        setContentView(view)
        // The first load compiles pipelines, which is too slow for the main thread.
        thread {
            val answer = try {
                Assets.load(this, "digits.pumice").use(::readDigit)
            } catch (error: PumiceException) {
                error.message
            }
            runOnUiThread { view.text = answer }
        }
    }
}
