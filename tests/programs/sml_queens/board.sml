structure Board =
struct
  exception Solved of int list

  fun safe (column, queens) = (* @safe *)
    let
      fun clear (_, []) = true (* @clear *)
        | clear (distance, queen :: rest) =
            queen <> column andalso abs (queen - column) <> distance
            andalso clear (distance + 1, rest)
    in
      clear (1, queens)
    end

  fun announce queens = (* @announce *)
    Native.report (length queens) + 1 (* @reporting *)

  fun place (size, row, queens) = (* @place *)
    let (* @placing *)
      fun try column = (* @try *)
        if column > size then (* @trying *)
          0 (* @exhausted *)
        else if safe (column, queens) then (* @checking *)
          place (size, row + 1, column :: queens) + try (column + 1) (* @descend *)
        else
          try (column + 1) (* @skip *)
    in
      if row > size then
        (ignore (announce queens); raise Solved queens) (* @solved *)
      else
        1 + try 1 (* @search *)
    end
end
