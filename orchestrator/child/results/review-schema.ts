/** The parameter schema of the `review` tool that is sent to the model. review.ts validates the arguments. */
import { Type } from "typebox";

export const ReviewParameters = Type.Object({
  // `findings` precedes `verdict`, so that the model generates the findings before it decides.
  findings: Type.Array(
    Type.Object({
      priority: Type.String({ enum: ["P0", "P1", "P2", "P3"] }),
      file: Type.String(),
      line: Type.Optional(Type.Integer()),
      problem: Type.String({ description: "What goes wrong, when, and how to fix it" }),
    }),
  ),
  verdict: Type.String({ enum: ["correct", "needs attention"] }),
  notes: Type.Optional(Type.Array(Type.String())),
});
