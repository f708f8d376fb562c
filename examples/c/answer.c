/* answer ARTIFACT ROW...: answers each row of JSON on a thread of its own, all on one model.
 *
 *   answer qa.pef '{"question": "Who wrote it?", "context": "Ada wrote it in 1843."}' */
#include <kiln/kiln.h>

#include <pthread.h>
#include <stdio.h>

enum { MaxRows = 64 };

typedef struct Question {
  pthread_t thread;
  KilnModel *model;
  const char *row;
  char *answer;
} Question;

static void *ask(void *argument) {
  Question *question = argument;
  if (kilnAnswer(question->model, question->row, NULL, &question->answer) != KilnOk)
    fprintf(stderr, "%s\n", kilnLastError());
  return NULL;
}

int main(int argc, char **argv) {
  int count = argc - 2, started = 0, answered = 0;
  if (count < 1 || count > MaxRows) {
    fprintf(stderr, "usage: answer ARTIFACT ROW..., with up to %d rows\n", MaxRows);
    return 2;
  }
  KilnModel *model = NULL;
  if (kilnLoad(argv[1], NULL, &model) != KilnOk) {
    fprintf(stderr, "%s\n", kilnLastError());
    return 1;
  }

  Question questions[MaxRows];
  for (; started < count; ++started) {
    questions[started] = (Question){.model = model, .row = argv[started + 2]};
    if (pthread_create(&questions[started].thread, NULL, ask, &questions[started]) != 0)
      break;
  }
  for (int i = 0; i < started; ++i) {
    pthread_join(questions[i].thread, NULL);
    puts(questions[i].answer ? questions[i].answer : "null");
    answered += questions[i].answer != NULL;
    kilnFreeAnswers(questions[i].answer);
  }
  kilnRelease(model);
  return answered == count ? 0 : 1;
}
