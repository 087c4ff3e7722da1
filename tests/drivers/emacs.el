;; Debugs with M-x gdb as a user would, and prints what Emacs shows, with form feeds in between.
(require 'gdb-mi)

(defun await (condition)
  (let ((deadline (+ (float-time) 90)))
    (while (not (funcall condition))
      (when (> (float-time) deadline)
        (error "No answer: %s" (with-current-buffer gud-comint-buffer (buffer-string))))
      (accept-process-output nil 0.05))))

(defun settle ()
  (await (lambda () (null gdb-handler-list))))

(defun arrow ()
  "The file and line at which Emacs shows its arrow."
  (when (and gud-overlay-arrow-position (marker-buffer gud-overlay-arrow-position))
    (with-current-buffer (marker-buffer gud-overlay-arrow-position)
      (format "%s:%d" (buffer-name) (line-number-at-pos gud-overlay-arrow-position)))))

(defun view (kind)
  (let ((buffer (gdb-get-buffer-create kind)))
    (gdb-update)
    (settle)
    (with-current-buffer buffer (buffer-substring-no-properties (point-min) (point-max)))))

(gdb (getenv "COMMAND"))
(settle)
(gud-call (concat "break " (getenv "PLACE")))
(gud-call "-exec-run")
(await #'arrow)
(settle)
(let ((first (arrow)))
  (princ (format "%s\f%s\f%s\f" first (view 'gdb-stack-buffer)
                 (progn (gud-call "print gross")
                        (concat (view 'gdb-locals-buffer)
                                (with-current-buffer gud-comint-buffer (buffer-string))))))
  (gud-next 1)
  (await (lambda () (and (arrow) (not (equal (arrow) first)))))
  (princ (arrow)))
