function model(params_file, outputs_file)
% Output and consumption per worker in the steady state of a Solow model.
    p = jsondecode(fileread(params_file));

    outputs.output = p.productivity * steady_capital(p) ^ p.alpha;
    outputs.consumption = (1 - p.saving) * outputs.output;

    file = fopen(outputs_file, 'w');
    fprintf(file, '%s\n', jsonencode(outputs));
    fclose(file);
end
